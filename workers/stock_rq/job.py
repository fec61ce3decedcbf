"""`counterfoil.drain`, the function that every token names.

A token is unfit to be worked on as an RQ job. RQ would end it after 180 seconds, and its clean-up
would hit the next token, which has the same id. So the token only enqueues a *copy*, which has an
id of its own and no time limit, and the copy does the work. One of our own workers that has room
takes the copy as it would the token, so a stock worker never holds up work while it starts.

A stock worker runs our code only while it has a job, and so cannot notice a lost token. Each job
therefore leaves a *reminder* for RQ to enqueue at a worker's next start or maintenance.
"""

from .host import StockWorker


def drain(*_: object) -> None:
    """Ignores the token's tenant and capability: one job serves all that its worker listens to."""
    host = StockWorker()
    if not host.runs_a_copy:
        host.release_token()
        host.leave_reminders()
        host.enqueue_copy()
        return
    host.leave_reminders()  # RQ's keys may have been lost since the token was taken.
    from .performer import perform  # This import is slow, and a work-horse pays for it each time.

    perform(host)

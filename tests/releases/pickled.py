"""Pickles an action and an error as the installed Counterfoil makes them.

    python tests/releases/pickled.py tests/releases/pickles/VERSION.pickle

Run it once for each release. Programs keep such pickles in caches and in agents' checkpoints.
"""

import pickle
import sys
from pathlib import Path

from counterfoil.ledger import NotFound
from counterfoil.workers import Toolbox


def main(target):
    with Toolbox(url="memory://") as tools:

        @tools.tool(action_id="refund-{args.order}")
        def refund(order: int) -> dict:
            return {"refunded": order}

        refund(order=7)
        action = tools.client.action("refund-7")
        try:
            tools.client.action("refund-8")
        except NotFound as error:
            target.write_bytes(pickle.dumps((action, error), protocol=0))  # This protocol is text.


if __name__ == "__main__":
    main(Path(sys.argv[1]))

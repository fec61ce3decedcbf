"""What runs when a stock `rq worker` takes a token. `docs/rq.md` describes it for operators."""

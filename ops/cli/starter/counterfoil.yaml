capabilities:
  - id: refund.issue
    description: Refund an order
    handler: handlers:issue_refund      # or `http: {url: ...}`
    effect: once                        # never sent again while its outcome is unknown
    action_id: "refund-{args.order}"    # one refund for each order, however often it is asked for
    input_schema:
      type: object
      required: [order, amount]
      properties: {order: {type: integer}, amount: {type: number}}
    approval: args.amount > 100         # a person decides the large ones
    cost: {usd: args.amount}

budgets:
  - {id: daily, limits: {usd: 500}, per: day}

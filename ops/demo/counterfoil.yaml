capabilities:
  - id: refund.issue
    http: {url: "${COUNTERFOIL_DEMO_PROVIDER}/refunds", receipt: id}
    action_id: "refund-{args.order}"
    approval: args.amount > 100
    cost: {usd: args.amount}
    reconcile: {handler: "counterfoil.ops.demo.provider:find_refund", every: 200ms}
  - id: sms.send
    http: {url: "${COUNTERFOIL_DEMO_PROVIDER}/messages", receipt: id}
budgets:
  - {id: refunds, limits: {usd: 500}}
workers: {lease: 1s, drain: 1s}
sources:
  - id: calls
    tenant: demo
    provider: retell
    secrets: ["${COUNTERFOIL_DEMO_SECRET}"]
    triggers:
      - {event: call_analyzed, capability: sms.send, args: {to: "{call.from_number}"}}

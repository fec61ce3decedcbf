"""An action's state, and the rules that take it from dispatch to its outcome."""

"""What the tests share: a naive oracle, strategies that draw its problems, and checks against it."""

"""What the tests share: tiny real wheels, and loopback indexes that serve them."""

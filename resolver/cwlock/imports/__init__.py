"""Follows what Python source certainly does when it is imported, without running any of it."""

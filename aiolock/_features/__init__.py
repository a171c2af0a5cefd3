"""What a lock can do beyond taking and releasing one name. No feature imports another, and only _api joins them."""

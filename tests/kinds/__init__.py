"""What is particular to each kind of lock. tests/contract has what they all share."""

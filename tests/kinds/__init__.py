"""What each kind of lock takes, and what is particular to it. tests/contract has what they all share."""

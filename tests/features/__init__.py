"""What a lock offers beyond acquire and release, such as transactions, hand-overs and telemetry."""

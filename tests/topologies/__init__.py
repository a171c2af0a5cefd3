"""What Sentinel, Cluster, replicas and Redlock add to the contract."""

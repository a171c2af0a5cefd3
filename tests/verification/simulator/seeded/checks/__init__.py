"""The promises of docs/guarantees.md. Each check reports a breach through `stage.require`."""

"""The protobuf contracts and their generated stubs."""

"""What to simulate: frozen, validated values that go to and from JSON."""

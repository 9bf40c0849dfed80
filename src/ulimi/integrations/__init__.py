"""Adapters for the frameworks that voice agents are built on. Each needs the extra of its name."""

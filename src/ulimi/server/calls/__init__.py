"""Live calls, whatever their protocol, and where their verdicts go."""

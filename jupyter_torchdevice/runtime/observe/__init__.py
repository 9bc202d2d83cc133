"""Looking at live objects without running their code. Import these only once the user has imported torch."""

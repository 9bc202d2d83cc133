"""The places where the extension runs. They show, edit and run; the decisions are made below them."""

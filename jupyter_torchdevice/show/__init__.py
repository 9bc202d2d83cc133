"""Cards and maps as HTML and as text. They are views of plain data, and know no rule."""

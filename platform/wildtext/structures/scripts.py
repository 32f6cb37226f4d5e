"""The classes of the bundled classifier, and their colors in overlays."""

NON_TEXT = "non_text"
SCRIPTS = ("tibetan", "chinese", "latin", "other", NON_TEXT)

SCRIPT_COLORS = {
    "tibetan": "#ffd21f",
    "chinese": "#ff4d6d",
    "latin": "#19e0ff",
    NON_TEXT: "#bbbbbb",
}
DEFAULT_COLOR = "#8cff5a"


def get_script_color(script: str) -> str:
    """Return the overlay color of a class as a hexadecimal RGB string."""
    return SCRIPT_COLORS.get(script, DEFAULT_COLOR)

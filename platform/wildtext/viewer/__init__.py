"""The script and the style sheet that the report and the upload page share."""

from importlib.resources import files

from wildtext.structures.scripts import DEFAULT_COLOR, SCRIPT_COLORS


def load_page_assets(package: str) -> dict[str, str]:
    """Return the text of a page's files by name: the viewer's, and those in `package`'s static/."""
    assets = {
        path.name: path.read_text("utf-8")
        for owner in (__name__, package)
        for path in (files(owner) / "static").iterdir()
    }
    rules = [f"[data-script] {{ color: {DEFAULT_COLOR}; }}"]
    rules += [
        f"[data-script={name}] {{ color: {color}; }}" for name, color in SCRIPT_COLORS.items()
    ]
    assets["viewer.css"] += "\n".join(rules)
    return assets

import subprocess
import sys
from importlib.metadata import version

import pytest

import wildtext
from helpers import invoke_cli


def test_public_names_and_cli_import_neither_ray_nor_torch():
    program = (
        "import sys, wildtext.cli.main; from wildtext import *; "
        "print([name for name in ('ray', 'torch') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'label'"):
        _ = wildtext.label


def test_version_option_prints_the_package_version():
    assert invoke_cli("--version", check=True).stdout == f"wildtext {version('wildtext')}\n"

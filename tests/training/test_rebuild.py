import os
import subprocess
from pathlib import Path

from wildtext.config.recipes import load_recipe

SCRIPT = Path(__file__).parents[2] / "scripts/rebuild"


def test_rebuild_passes_each_recipe_the_datasets_of_its_mix(tmp_path):
    for name in "wildtext", "python":  # they print their arguments
        (tmp_path / name).symlink_to("/bin/echo")
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(
        [SCRIPT, tmp_path, tmp_path, "20"], env=environment, capture_output=True, text=True
    )
    commands = [line.split() for line in result.stdout.splitlines() if line.startswith("train")]
    assert len(commands) == 8, result.stderr
    for _, name, *arguments in commands:
        recipe = load_recipe(name)
        paths = [a.removeprefix("--data=") for a in arguments if a.startswith("--data=")]
        assert {Path(path).name.removesuffix("-20") for path in paths} == recipe.options.mix.keys()
        assert f"steps={recipe.trainer.steps // 20}" in arguments
        for path in set(paths) - {"shards/msra-rest", "shards/print"}:  # from hold_out.py
            assert f"--out {path}\n" in result.stderr

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtext import WildtextError
from wildtext.distributed.job_specs import JobSpec, load_job_spec


@pytest.mark.parametrize("name", ["prepare", "synth", "train", "evaluate", "label"])
def test_load_job_spec_finds_bundled_spec(name):
    assert load_job_spec(name).command == name


@given(st.lists(st.text()))
def test_build_entrypoint_preserves_arguments(tmp_path_factory, arguments):
    spec = JobSpec(command="label")
    entrypoint = spec.build_entrypoint(arguments, tmp_path_factory.getbasetemp())
    assert shlex.split(entrypoint) == ["wildtext", "label", *arguments]


@pytest.mark.parametrize("arguments", ["a --out labels", "a --out=./labels", "--out '~/labels'"])
def test_build_entrypoint_rejects_relative_output(tmp_path, arguments):
    with pytest.raises(WildtextError, match="would be lost"):
        JobSpec(command="label", arguments=arguments).build_entrypoint([], tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command: serve", "command: Input should be 'prepare'"),
        ("command: label\narguments: it's", "No closing quotation"),
        ("command: label\ngpu: 1", "gpu: Extra inputs"),
        ("command: label\ncommand: train", "line 2 repeats `command`"),
        ("command: [", "is not valid YAML"),
    ],
)
def test_load_job_spec_names_error(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(WildtextError, match=message):
        load_job_spec(str(tmp_path / "job.yaml"))

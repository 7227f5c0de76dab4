"""The one command that retrains the shipped weights."""

import os
import re
import subprocess

import pytest

from mmdn_rt.models.registry import shipped_names
from mmdn_rt.train.recipe import load_recipe
from tests.scenes import ROOT

GIT_DIR = {"GIT_DIR": str(ROOT / ".git")}


def make(folder, *arguments):
    command = ["make", "-f", ROOT / "train/Makefile", "DATA=data", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | GIT_DIR, capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("recipes", ["shipped", "gpu"])
def test_every_stage_comes_after_those_that_it_learns_from(tmp_path, recipes):
    made = set()
    for line in make(tmp_path, "--dry-run", f"RECIPES={recipes}").splitlines():
        if release := re.search(r"git show .* > (\S+)", line):
            made.add(release[1])
        if stage := re.search(r" train (\S+) .*--out (\S+)", line):
            recipe = load_recipe(ROOT / stage[1])
            assert {recipe.start_from, *(source.teacher for source in recipe.data.faces)} - {None} <= made
            made |= {f"{stage[2]}/{name}.safetensors" for name in (recipe.name, "checkpoint")}
    assert {f"runs/{name}/{name}.safetensors" for name in shipped_names()} <= made


def test_the_starting_weights_come_out_of_the_history(tmp_path):
    if subprocess.run(["git", "cat-file", "-e", "a9e640c"], env=os.environ | GIT_DIR, check=False).returncode:
        pytest.skip("this copy has no git history")
    make(tmp_path, "runs/0.2.0/fast.safetensors")
    assert (tmp_path / "runs/0.2.0/fast.safetensors").stat().st_size == 1745408

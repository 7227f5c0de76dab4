"""A model's terms follow from what it learnt from."""

from pathlib import Path

import pytest

from mmdn_rt import InputError
from mmdn_rt.network.storage import load_network
from mmdn_rt.train.recipe import load_recipe
from mmdn_rt.train.terms import NON_COMMERCIAL, sets_used, terms_and_credits
from tests.scenes import ROOT


def lineage(stage):
    """A stage's recipe, and those of every stage that it starts from or is taught by."""
    recipe = load_recipe(ROOT / "train/shipped" / stage)
    parents = {recipe.start_from, *(source.teacher for source in recipe.data.faces)} - {None}
    assert all(parent.startswith("runs/") for parent in parents), "only the recipes' own runs may be ancestors"
    return [recipe, *(ancestor for parent in parents for ancestor in lineage(Path(parent).parent.name))]


@pytest.mark.parametrize("name", ["open", "open_detector"])
def test_nothing_non_commercial_reaches_the_open_weights(name):
    recipes, card = lineage(name), load_network(name)[1]
    used = {known for recipe in recipes for known in sets_used(recipe.data)}
    assert all(known.commercial for known in used)
    assert not any(getattr(recipe, "pretrained_trunk", None) for recipe in recipes)
    assert card.terms == "Apache-2.0"
    assert set(card.training_data) == {f"{known.credit}. {known.licence}" for known in used}


@pytest.mark.parametrize("name", ["fast", "accurate", "detector"])
def test_the_research_weights_say_so(name):
    card, recipe = load_network(name)[1], load_recipe(ROOT / "train/shipped" / name)
    assert card.terms == NON_COMMERCIAL
    assert all(known.credit in " ".join(card.training_data) for known in sets_used(recipe.data))


@pytest.mark.parametrize("name", ["open_1", "open", "open_detector", "accurate_1", "accurate", "fast", "detector"])
def test_the_gpu_recipes_give_the_same_terms(name):
    terms = terms_and_credits(load_recipe(ROOT / "train/gpu" / name), [])[0]
    assert terms == ("Apache-2.0" if name.startswith("open") else NON_COMMERCIAL)


def test_one_research_source_or_parent_makes_a_model_non_commercial():
    path = ROOT / "train/shipped/open_1"
    assert terms_and_credits(load_recipe(path), [])[0] == "Apache-2.0"
    assert terms_and_credits(load_recipe(path, ["data.no_face=['no_face/rooms']"]), [])[0] == NON_COMMERCIAL
    assert NON_COMMERCIAL in terms_and_credits(load_recipe(path), [load_network("fast")[1]])[0]
    with pytest.raises(InputError, match="uses scraped, but"):
        terms_and_credits(load_recipe(path, ["data.cutouts=['scraped']"]), [])

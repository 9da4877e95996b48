import pytest
from huggingface_hub import constants

from lerobot_vista.weights.architecture import Architecture
from lerobot_vista.weights.sources import Source

ABSENT = Source("someone/absent", "a" * 40)


@pytest.mark.parametrize(
    "load",
    [lambda: ABSENT.download("tokenizer.json"), lambda: Architecture("BertModel", {}).build(ABSENT)],
    ids=["a file", "a network"],
)
def test_a_download_that_fails_names_the_repo_and_the_way_to_get_it(monkeypatch, load):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match=r"^someone/absent did not download\. .*download someone/absent --revision=a{40}"):
        load()

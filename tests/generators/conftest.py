import pytest

from counterfoil.generators.methods import METHODS

from .planted import save_tiny_language_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return save_tiny_language_model(tmp_path_factory.mktemp("pretrained"))


@pytest.fixture(scope="session")
def training(request):
    """The keywords for a short, seeded fit of any method, with no download."""

    def options(method, epochs=1):
        pretrained = {"pretrained": request.getfixturevalue("tiny_model")} if method == "gpt2" else {}
        return {"method": method, "seed": 0} | pretrained | ({"epochs": epochs} if METHODS[method].is_neural else {})

    return options

import gc
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import fusile
import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("error::fusile.FusileWarning")


@pytest.fixture(autouse=True)
def sessions(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[Any]]:
    """Each that the backend has made."""
    made: list[Any] = []

    def counted(*arguments: Any, **settings: Any) -> Any:
        made.append(fusile.Session(*arguments, **settings))
        return made[-1]

    monkeypatch.setattr("fusile._torch.Session", counted)
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield made
    gc.collect()


def network() -> Any:
    layers = torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.ReLU(), torch.nn.Flatten()
    return torch.nn.Sequential(*layers).eval()


def test_runs_at_changing_shapes(sessions: list[Any]) -> None:
    model = network()
    compiled = torch.compile(model, backend="fusile", dynamic=True, options={"threads": 1})
    for batch in (2, 5, 3):
        x = torch.randn(batch, 3, 6, 6)
        torch.testing.assert_close(compiled(x), model(x))
    assert len(sessions) == 1 and len(sessions[0].inputs) == 1


def test_follows_the_weights(sessions: list[Any]) -> None:
    model, x = network(), torch.randn(1, 3, 6, 6)
    compiled = torch.compile(model, backend="fusile")
    changes: list[Callable[[], object]] = [
        lambda: None,
        lambda: None,
        lambda: model[1].running_mean[2].add_(1),
        lambda: model[0].weight.data[1, 1, 1, 1].add_(1),
    ]
    for change in changes:
        change()
        torch.testing.assert_close(compiled(x), model(x))
    assert len(sessions) == 3


def test_lets_go_of_a_model(sessions: list[Any]) -> None:
    model, x = network(), torch.randn(1, 3, 6, 6)
    with torch.inference_mode():
        torch.testing.assert_close(torch.compile(model, backend="fusile")(x), model(x))
    session = weakref.ref(sessions.pop())
    del model
    for _ in range(2):
        gc.collect()
    assert session() is None


def test_a_model_that_counts_its_calls_stays_with_pytorch() -> None:
    norm = torch.nn.BatchNorm1d(3)
    with pytest.warns(fusile.FusileWarning, match="writes into its inputs or buffers"):
        torch.compile(norm, backend="fusile")(torch.randn(4, 3))
    assert norm.num_batches_tracked == 1


def test_takes_numbers_and_narrow_floats(sessions: list[Any]) -> None:
    def scaled(a: Any, b: Any, times: int) -> Any:
        return (a - b) * times

    compiled = torch.compile(scaled, backend="fusile", dynamic=True)
    a, b = torch.arange(4, dtype=torch.bfloat16), torch.ones(4, dtype=torch.bfloat16)
    for times in (2, 3):
        torch.testing.assert_close(compiled(a, b, times), scaled(a, b, times))
    assert sessions


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.add_(1) * 2, "writes into its inputs"),
        (lambda x: x.view(-1), "shares its memory"),
        (lambda x: x + torch.rand_like(x), "random numbers"),
        (lambda x: torch.special.zeta(x, x), "zeta"),
    ],
)
def test_what_it_cannot_take_stays_with_pytorch(function: Any, reason: str) -> None:
    ours, theirs = torch.full((2, 2), 3.0), torch.full((2, 2), 3.0)
    with pytest.warns(fusile.FusileWarning, match=f"stays with PyTorch: .*{reason}"):
        torch.manual_seed(1)
        got = torch.compile(function, backend="fusile")(ours)
    torch.manual_seed(1)
    torch.testing.assert_close((got, ours), (function(theirs), theirs))


def test_gradients_still_flow() -> None:
    model = network()
    with torch.enable_grad(), pytest.warns(fusile.FusileWarning, match="needs gradients"):
        torch.compile(model, backend="fusile")(torch.randn(1, 3, 6, 6)).sum().backward()
    assert model[0].weight.grad is not None

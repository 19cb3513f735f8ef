"""Whatever saves or loads a file takes its path in the same way."""

import pytest

import workbench as wb


@pytest.fixture(params=["g.pb", "v.npz", "t.json"])
def kind(request):
    """A name, the function that saves such a file, and the one that loads it."""
    with wb.Graph() as g:
        v = wb.variable(1.0, name="v")
    with wb.Session(g) as session:
        yield (
            request.param,
            *{
                "g.pb": (g.save, wb.load_graph),
                "v.npz": (session.save_variables, session.restore_variables),
                "t.json": (session.trace(v + 1).save, wb.load_trace),
            }[request.param],
        )


def test_a_tilde_is_the_home_folder_or_else_part_of_the_name(kind, tmp_path, monkeypatch):
    name, save, load = kind
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for path in (f"~/{name}", f"~old {name}"):
        save(path)
        load(path)
    assert {file.name for file in tmp_path.iterdir()} == {name, f"~old {name}"}


def test_what_is_no_path(kind):
    for use in kind[1:]:
        with pytest.raises(wb.errors.InvalidArgumentError, match="named by a path"):
            use(3)


@pytest.mark.parametrize("export", ["to_html", "to_svg"])
def test_what_is_no_path_for_an_export(export):
    with pytest.raises(wb.errors.InvalidArgumentError, match="named by a path"):
        getattr(wb.Graph(), export)(3)

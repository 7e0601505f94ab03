"""Configs and graphs are checked before anything runs."""

from pathlib import Path

import pytest

from streamrect import UsageError
from streamrect.engine.config import load_config
from streamrect.engine.graph import build_graph, find_sources
from streamrect.stages import DEFAULT_GRAPH

CONFIGS = sorted((Path(__file__).parent.parent / "configs").glob("*.toml"))


@pytest.fixture
def graph(tmp_path):
    def build(text="", sets=(), without=()):
        path = tmp_path / "config.toml"
        path.write_text(text, encoding="utf-8", newline="")
        return build_graph(load_config(DEFAULT_GRAPH, path, sets), without)

    return build


def nodes(graph):
    return {node.name: node for node in graph.nodes}


def test_the_default_graph_has_four_workers(graph):
    assert [set(stages) for stages in graph().workers().values()] == [
        {"source"},
        {"detect", "landmark"},
        {"estimate", "smooth", "frontalize", "records", "report"},
        {"annotate"},
    ]


@pytest.mark.parametrize(("placement", "workers"), [("one", 1), ("each", 9)])
def test_placement_overrides_the_worker_keys(graph, placement, workers):
    assert len(graph(sets=[f"placement={placement}"]).workers()) == workers


def test_a_small_config_extends_the_default_and_set_beats_it(graph):
    text = "\ufeff[source]\r\nthreads = 3\r\nstart_s = 2\r\n"
    found = nodes(graph(text, ["source.threads=1"]))
    assert len(found) == 9
    assert (found["source"].options().threads, found["source"].options().start_s) == (1, 2)


@pytest.mark.parametrize(
    ("assignment", "table"),
    [
        ("s.x=1.5", {"x": 1.5}),
        ("s.x=true", {"x": True}),
        ("s.x=null", {"x": None}),
        ("s.x=two words=", {"x": "two words="}),
        ("s.x='12'", {"x": "12"}),
        ("s.x=[[0, 0.5], [1, 1]]", {"x": [[0, 0.5], [1, 1]]}),
        ("s.x={a = 1}", {"x": {"a": 1}}),
        ('s.x=[{"a": 1}]', {"x": [{"a": 1}]}),
        ("s.x.a=1", {"x": {"a": 1}}),
    ],
)
def test_set_takes_toml_json_and_bare_words(assignment, table):
    assert load_config(DEFAULT_GRAPH, None, [assignment]).stages["s"] == table


def test_use_swaps_a_stage(graph):
    assert nodes(graph(sets=["detect.use=probes:Step"]))["detect"].target == "probes:Step"


def test_a_stage_that_is_taken_out_is_bridged(graph):
    built = graph(without=["smooth"])
    assert nodes(built)["frontalize"].after == ("estimate",)
    assert built.left_out == {}


def test_stages_that_lose_a_need_go_too_and_sinks_stay(graph):
    built = graph(without=["landmark"])
    assert list(built.left_out) == ["estimate", "smooth", "frontalize"]
    assert nodes(built)["records"].after == ("detect",)


def test_a_stage_that_is_taken_out_is_not_imported(graph):
    assert "report" not in nodes(graph(sets=["report.use=nowhere:Gone"], without=["report"]))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("detect", "--set takes STAGE.OPTION=VALUE"),
        ("detct.min_face_px=30", "no stage 'detct'.*did you mean 'detect'"),
        ("source.thread=1", "source has no option 'thread'; did you mean 'threads'"),
        ("source.threads=many", "source: threads cannot be 'many'; expected int, got str"),
        ("source.start_s=-1", "start_s cannot be -1; expected float >= 0"),
        ("placement=all", "placement cannot be 'all'; choose from auto, each, one"),
        ("queue=1", "no option 'queue'; did you mean 'queue_mb'"),
        ("estimate.use=fitt", "no stage 'fitt' is installed; did you mean 'fit'"),
        ("estimate.use=nowhere:Gone", "cannot load nowhere:Gone: ModuleNotFoundError"),
        ("estimate.use=pathlib:Path", "not a subclass"),
        ("estimate.use=streamrect:Stage", "must define process"),
        ("records.after=smoth", "no stage 'smoth'; did you mean 'smooth'"),
        ("detect.after=smooth", "cycle: .*landmark → estimate"),
        ("landmark.after=source", "landmark needs detections, which no stage before it provides"),
        ("records.after=['detect', 'smooth']", "would get each frame of source twice"),
        ("records.use=source.av", "records is a source"),
        ("records.inputs=['a']", "records is not a source"),
        ("extra={use='probes:Step', before='source'}", "cannot go before source"),
        ("extra={use='records.jsonl', after='detect'}", "two stages would write faces.jsonl"),
        ("without=['anotate']", "did you mean 'annotate'"),
        ("without=['source']", "no source stage"),
    ],
)
def test_a_wrong_graph_is_refused_in_one_line(graph, assignment, message):
    with pytest.raises(UsageError, match=message) as refusal:
        graph(sets=[assignment])
    assert "\n" not in str(refusal.value)


def test_a_need_must_be_met_on_every_way_in(graph):
    text = """
        default_graph = false
        left.use = "probes:Patterns"
        right.use = "probes:Patterns"
        step = {use = "probes:Step", after = "left"}
        needy = {use = "probes:Needy", after = ["step", "right"]}
    """
    with pytest.raises(UsageError, match="needy needs detections"):
        graph(text)


def test_counts_add_up_over_sources_but_not_along_a_chain(graph):
    text = """
        default_graph = false
        left.use = "probes:Patterns"
        right.use = "probes:Patterns"
        both = {use = "probes:Step", after = ["left", "right"]}
    """
    counts = {"left": {"faces": 2}, "right": {"faces": 3}, "both": {"faces": 5, "shots": 1}}
    assert graph(text).totals(counts) == {"faces": 5, "shots": 1}


def test_a_config_that_cannot_be_read_is_named(graph, tmp_path):
    with pytest.raises(UsageError, match=r"config\.toml is not TOML.*line 1"):
        graph("[detect\n")
    with pytest.raises(UsageError, match=r"gone\.toml: No such file"):
        load_config(DEFAULT_GRAPH, tmp_path / "gone.toml")


@pytest.mark.parametrize(
    ("left", "right", "inputs", "message"),
    [
        ([], [], ["a"], "only one of left, right"),
        (["a"], [], [], "name an input"),
        (["a"], ["b"], ["c"], "give none on the command line"),
        (["a"], [], ["a"], "two source stages would read a"),
    ],
)
def test_each_input_belongs_to_one_source_stage(graph, left, right, inputs, message):
    text = f"""
        default_graph = false
        left = {{use = "probes:Patterns", inputs = {left}}}
        right = {{use = "probes:Patterns", inputs = {right}}}
    """
    with pytest.raises(UsageError, match=message):
        find_sources(graph(text), inputs)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_the_example_configs_are_right(path):
    built = build_graph(load_config(DEFAULT_GRAPH, path))
    assert "records" in nodes(built)
    assert built.left_out == {}

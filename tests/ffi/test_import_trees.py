"""An embedded `__tvm_ffi__library_bin` becomes a tree of modules."""

import orclink
import pytest
import tvm_ffi
from kit import c
from kit.checks import footprint, refused
from kit.import_trees import LIBRARY, counted, device_node, embedding, tree, words
from kit.probes import context_of, reuse_freed_memory

pytestmark = pytest.mark.fresh_process

HOST = """
    void* __tvm_ffi__library_ctx;
    EXPORT(context) { return (int64_t)__tvm_ffi__library_ctx; }
"""
DEVICE = b"test_device", b"1"


def load_tree(load, *shape, **options):
    return load([c(HOST), embedding(tree(*shape))], **options)


def test_library_is_the_root_of_its_devices(load):
    root = load_tree(load, [0, 2, 3, 3, 3], [3, 1, 2], [LIBRARY, *map(device_node, (1, 2, 3))])
    assert root.context() == context_of(root)
    assert [child.device() for child in root.imports] == [3, 1]
    assert [child.device() for child in root.imports[1].imports] == [2]


def test_root_may_be_of_another_kind(load):
    root = load_tree(load, [0, 1, 1], [1], [device_node(5), LIBRARY])
    (host,) = root.imports
    assert (root.kind, root.device()) == ("library", 5)
    assert host.context() == context_of(host)


def test_node_may_have_two_importers(load):
    root = load_tree(load, [0, 2, 3, 4, 4], [1, 2, 3, 3], [LIBRARY, *map(device_node, (1, 2, 3))])
    left, right = root.imports
    assert left.imports[0].same_as(right.imports[0])


def test_function_of_an_inner_library_outlives_the_root(load):
    root = load_tree(load, [0, 1, 1], [1], [device_node(5), LIBRARY], keep=False)
    context, wanted = root.get_function("context", True), context_of(root.imports[0])
    del root
    _filler = reuse_freed_memory(load)
    assert context() == wanted


def test_deserialiser_may_load_objects():
    inner = c("EXPORT(inner) { return 9; }").read_bytes()
    tvm_ffi.register_global_func("ffi.Module.load_from_bytes.nested", lambda b: orclink.load(b))
    root = orclink.load(embedding(tree([0, 1, 1], [1], [LIBRARY, (b"nested", inner)])))
    assert root.imports[0].inner() == 9


def test_deserialisers_error_fails_the_load():
    @tvm_ffi.register_global_func("ffi.Module.load_from_bytes.picky")
    def deserialise(_):
        raise ValueError("wrong driver")

    code = embedding(tree([0, 1, 1], [1], [LIBRARY, (b"picky", b"data")]))
    with pytest.raises((ValueError, orclink.LinkError), match="wrong driver"):
        orclink.load(code)


def test_unknown_kind_is_named():
    refused(embedding(tree([0, 1, 1], [1], [LIBRARY, (b"vulkan9", b"data")])), "vulkan9")


def test_library_takes_a_tree_whose_root_it_is():
    library = orclink.Library()
    library.add([c(HOST), embedding(tree([0, 1, 1], [1], [LIBRARY, device_node(4)]))])
    assert library.module.get_function("device", query_imports=True)() == 4
    assert library.module.context() == context_of(library.module)
    library.add(c("EXPORT(more) { return 1; }"))
    assert (library.module.more(), len(library.module.imports)) == (1, 1)


def test_add_refuses_a_tree_with_another_root():
    library = orclink.Library()
    with pytest.raises(orclink.LinkError, match="root"):
        library.add([c(HOST), embedding(tree([0, 1, 1], [1], [device_node(4), LIBRARY]))])
    assert not library.module.implements_function("context")


def test_drop_frees_the_whole_tree():
    node, before = device_node(1), footprint()
    for nodes in [LIBRARY, node], [node, LIBRARY]:
        code = embedding(tree([0, 1, 1], [1], nodes))
        assert len(orclink.load(code, keep_module_alive=False).imports) == 1
    assert footprint() == before


ONE_NODE = words(2, 0, 0) + words(0)
DAMAGED = {
    "shorter than its length field": b"\1\0\0",
    "length past the symbol": words(1 << 20) + tree([0, 0], [], [LIBRARY])[8:],
    "length that wraps": words(2**64 - 4) + tree([0, 0], [], [LIBRARY])[8:],
    "empty": words(0),
    "no starts": tree([], [], []),
    "no nodes": tree([0], [], []),
    "count of starts that wraps": counted(words(1 << 61, 0, 0)),
    "count of children past the end": counted(words(2, 0, 0) + words(1 << 40)),
    "kind past the end": counted(ONE_NODE + words(2**64 - 1) + LIBRARY),
    "payload past the end": counted(ONE_NODE + counted(DEVICE[0]) + words(1 << 40)),
    "fewer nodes than starts": tree([0, 1, 1], [1], [LIBRARY]),
    "start past the children": tree([0, 9, 9], [1], [LIBRARY, DEVICE]),
    "starts that go backwards": tree([0, 2, 1, 2], [1, 2], [LIBRARY, DEVICE, DEVICE]),
    "child that is no node": tree([0, 1, 1], [2], [LIBRARY, DEVICE]),
    "node that imports itself": tree([0, 1], [0], [LIBRARY]),
    "cycle through the root": tree([0, 1, 2], [1, 0], [LIBRARY, DEVICE]),
    "cycle below the root": tree([0, 1, 2, 3], [1, 2, 1], [LIBRARY, DEVICE, DEVICE]),
    "library that imports the library": tree([0, 1, 1], [1], [LIBRARY, LIBRARY]),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damaged_tree_is_refused(damage):
    device_node(1)
    refused([c(HOST), embedding(DAMAGED[damage])], ("__tvm_ffi__library_bin", "import tree"))


def test_every_truncation_of_a_tree_is_refused():
    whole = tree([0, 1, 1], [1], [LIBRARY, device_node(1)])
    image = embedding(whole).read_bytes()
    for size in range(len(whole) - 8):
        with pytest.raises(orclink.LinkError, match=r"__tvm_ffi__library_bin|import tree"):
            orclink.load(image.replace(whole, words(size) + whole[8:]))
    assert orclink.load(image).imports[0].device() == 1


def test_missing_deserialiser_leaves_nothing_behind():
    unsafe, before = c("int rand(void); EXPORT(roll) { return rand(); }"), footprint()
    with pytest.raises(orclink.LinkError, match="no_such_kind"):
        orclink.load([unsafe, embedding(tree([0, 1, 1], [1], [LIBRARY, (b"no_such_kind", b"1")]))])
    assert footprint() == before

"""The names that TVM and Halide use, so that trying one of them points to ours."""

from collections.abc import Mapping

OF_A_SCHEDULE = {
    "compute_inline": "inline(stage)",
    "reverse_compute_at": "absorb(stage, producer), or cache_write(stage, at=loop)",
    "reverse_compute_inline": "absorb(stage, producer), or inline(producer)",
    **dict.fromkeys(("rolling_buffer", "store_root", "fold_storage"), "store_at(stage, consumer)"),
    **dict.fromkeys(("in_", "clone_in"), "cache_read(stage, source), or cache_write(stage)"),
    "transform_layout": "layout(stage, order), cache_read(stage, source, order=...), or pack(stage, source)",
    "reorder_storage": "cache_read(stage, source, order=...)",
    **dict.fromkeys(("storage_align", "align_storage"), "cache_read(stage, source, pad=...)"),
    **dict.fromkeys(("store_in", "set_scope"), 'cache_read(stage, source, scope="shared")'),
    "gpu_blocks": 'bind(stage, loop, "blockIdx.x")',
    "gpu_threads": 'bind(stage, loop, "threadIdx.x")',
    "gpu_tile": "tile(stage, ...) and then bind, or map_to_gpu()",
    **dict.fromkeys(("mod", "show", "print_loop_nest"), "lower()"),
    **dict.fromkeys(("compile", "compile_jit", "realize"), "build()"),
    **dict.fromkeys(("time_evaluator", "benchmark"), "measure()"),
    **dict.fromkeys(("export_library", "compile_to_static_library"), "export(folder)"),
    "get_loops": "loops(stage)",
    **dict.fromkeys(("get_block", "get_sblock"), "stages, whose names the steps take"),
    "trace": "steps",
    "define_extern": "ls.partition, with ls.register_codegen",
}
OF_THE_PACKAGE = {
    "ImageParam": "ls.placeholder",
    "Func": "ls.compute",
    "RDom": "ls.reduce_axis",
    **dict.fromkeys(("if_then_else", "select"), "ls.where"),
    "create_schedule": "ls.Schedule",
    **dict.fromkeys(("lower", "print_loop_nest"), "ls.Schedule(...).lower()"),
    **dict.fromkeys(("build", "compile", "compile_jit"), "ls.Schedule(...).build()"),
    **dict.fromkeys(("time_evaluator", "benchmark"), "ls.Schedule(...).measure()"),
    **dict.fromkeys(("te", "s_tir", "tir"), "ls itself, as in ls.compute and ls.Schedule"),
    "topi": "ls.ops",
    "OpStrategy": "ls.operator, and its implementation method",
    **dict.fromkeys(("FuseOps", "dlight"), "ls.auto_schedule"),
    **dict.fromkeys(("autotvm", "auto_scheduler", "meta_schedule"), "ls.tune"),
    "is_op": "ls.patterns.operator",
    "wildcard": "ls.patterns.wildcard",
    **dict.fromkeys(("is_const", "is_constant"), "ls.patterns.constant"),
    **dict.fromkeys(
        (
            "FuseOpsByPattern",
            "MergeCompositeFunctions",
            "MergeComposite",
            "AnnotateTarget",
            "MergeCompilerRegions",
            "PartitionGraph",
        ),
        "ls.partition",
    ),
    **dict.fromkeys(("RunCodegen", "define_extern"), "ls.register_codegen"),
}


def missing_attribute(owner: object, described: str, name: str, others: Mapping[str, str]) -> AttributeError:
    advice = f"; that is TVM's or Halide's name. Here, use {others[name]}" if name in others else ""
    return AttributeError(f"{described} has no attribute {name!r}{advice}", name=name, obj=owner)

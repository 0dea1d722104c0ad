"""The step methods of `Schedule`, for type checkers and editors. `docs/generators/step_stubs.py` writes this file."""

from typing import Self

from ...ir.instructions import Intrinsic
from ...language.tensor import Tensor

class StepMethods:
    def absorb(self, stage: str | Tensor, producer: str | Tensor) -> Self:
        """An elementwise stage takes over its producer's loops, and finishes each result before it is stored.

        for i in range(8):              ->    for i in range(8):
            for k in range(4):                    for k in range(4):
                C[i] += A[i, k]                       Y[i] += A[i, k]
        for i in range(8):                        Y[i] = maximum(Y[i], 0)
            Y[i] = maximum(C[i], 0)
        """

    def bind(self, stage: str | Tensor, loop: str, axis: str) -> Self:
        """Gives each iteration to a GPU's block ("blockIdx.x", y or z) or thread ("threadIdx.x", y or z).

        A reduce loop that is bound to threads reduces across them. On the CPU, a bound loop is an ordinary one.
        """

    def cache_read(
        self,
        stage: str | Tensor,
        source: str | Tensor,
        at: str | None = None,
        *,
        scope: str = "local",
        order: tuple[int, ...] | None = None,
        pad: int = 0,
        into: str | None = None,
    ) -> Self:
        """Adds `<source>_local`, a copy of the box of `source` that one iteration of `at` reads.

        `order` permutes the copy's axes, and `pad` adds unused elements to its last one. With
        scope="shared" it is `<source>_shared`: what a GPU's whole block reads, copied by all its threads.
        """

    def cache_write(self, stage: str | Tensor, at: str | None = None, *, into: str | None = None) -> Self:
        """Adds `<stage>_local`, a tile that holds what one iteration of `at` computes, and is then written back."""

    def compute_at(self, stage: str | Tensor, consumer: str | Tensor, loop: str) -> Self:
        """Computes, at the top of a consumer's loop, only the box of the stage that one iteration reads.

        If that loop is later split or fused, the stage moves to the innermost loop made from it.
        """

    def compute_root(self, stage: str | Tensor) -> Self:
        """Computes all of a stage before its readers. It undoes `compute_at` and `inline`."""

    def fill_directly(self, stage: str | Tensor) -> Self:
        """Lets the stages that a concatenation or a padding would copy write straight into it.

        Its own loops then write only what is left, such as the border. All other readers of those stages follow.

        Some tensors are still copied. Those are inputs, outputs, constants, scans and scatters, and any stage that
        is attached, is bound to a GPU, or has another layout. So is a stage whose vectors would be cut by the border.
        """

    def fuse(self, stage: str | Tensor, *loops: str, into: str | None = None) -> Self:
        """Joins two or more adjacent loops.

        for i in range(4):       ->    for i_j in range(24):
            for j in range(6):             B.flat[i_j] = ...
                B[i, j] = ...
        """

    def inline(self, stage: str | Tensor) -> Self:
        """Writes a stage's formula into its readers.

        for i in range(8):       ->    for i in range(8):
            B[i] = A[i] + 1                C[i] = (A[i] + 1) * 2
        for i in range(8):
            C[i] = B[i] * 2
        """

    def layout(
        self, stage: str | Tensor, order: tuple[int, ...] | None = None, *, block: int | None = None, size: int = 16
    ) -> Self:
        """Stores a stage with its axes in another `order`, as `np.transpose` numbers them. All its readers follow.

        Neighbours along the last stored axis are neighbours in memory, which is where vectors are quick. For images
        with the axes (image, channel, row, column), `order=(0, 2, 3, 1)` is the layout that is called NHWC.

        `block` names an axis to cut into pieces of `size` elements. The place within a piece becomes a further, last
        axis. For such images, `block=1` is the layout that is called NCHWc.

        An input or an output can be given an order too. The kernel still takes and gives arrays of the usual shape, but
        it wants their memory in that order, as in a transposed view. It copies an array that is not. Timings leave that
        out.
        """

    def narrow(self, stage: str | Tensor, left: str, right: str) -> Self:
        """Stores the two factors of an int32 product in small dtypes, as `<stage>_left` and `<stage>_right`.

        The sum's longest axis goes last in both, and is padded with zeros to a multiple of four. That is the form in
        which `tensorize` can use the processor's dot products.

        A factor such as `a - zero_point` may not fit, though `a` does. The offset is then moved out of the sum, since
        the sum of `(a - p) * b` is the sum of `a * b`, less `p` times the sum of `b`. The result stays exactly the
        same.
        """

    def online_softmax(self, stage: str | Tensor, block: int = 256) -> Self:
        """Computes `softmax(scores) @ values` for one `block` of keys at a time, and joins the blocks as it goes.

        Name the stage of the last product. It gets the reduce loop `block`. Inside that are the scores, and four new
        stages: the block's largest score (`_top`), its `_weights`, their `_total`, and the weighted `_values`.

        If a `where` on the indices makes the scores of a whole block -inf, as a causal mask does, the block is skipped.

        This changes how results are rounded, about as much as another order of summing does.
        """

    def pack(
        self,
        stage: str | Tensor,
        source: str | Tensor,
        at: str | None = None,
        *,
        scope: str = "local",
        pad: int = 0,
        into: str | None = None,
        by: str | None = None,
    ) -> Self:
        """Adds `<source>_pack`, a copy with one axis for each loop inside `at` that indexes `source`, in loop order.

        ... B[k, jo * 16 + ji]   ->    ... B_pack[jo, k, ji]

        With `by`, only the reads that this loop moves are packed. That suits `A[i, k] * A[j, k]`, which reads one
        tensor in two orders.
        """

    def parallel(self, stage: str | Tensor, loop: str) -> Self:
        """Shares a loop's iterations among the target's threads."""

    def pipeline(self, stage: str | Tensor, loop: str, stages: int = 2) -> Self:
        """The shared copies at this loop get `stages` buffers each, and are fetched `stages - 1` iterations ahead.

        With two stages this is called double buffering. It saves one of the two barriers of each iteration. On
        NVIDIA's GPUs from sm_80 on, the copies also go on while the threads compute. The CPU ignores it.

        for ko in range(4):           ->    A_shared[0] = tile 0
            A_shared = tile ko              for ko in range(4):
            barrier()                           A_shared[(ko + 1) % 2] = tile ko + 1
            use A_shared                        use A_shared[ko % 2]
            barrier()                           barrier()
        """

    def prefetch(self, stage: str | Tensor, source: str | Tensor, ahead: int = 0) -> Self:
        """With each element, the stage asks memory for the one of `source` that lies `ahead` elements further on.

        `source` is a tensor that the stage reads, or one of its own shape, such as an output. A GPU ignores it.

        E[j] = exp(X[i, j])      ->    prefetch(X.flat[i * 64 + j + 64])
                                       E[j] = exp(X[i, j])
        """

    def reorder(self, stage: str | Tensor, *loops: str) -> Self:
        """The named loops take each other's places, in this order.

        for j in range(6):       ->    for k in range(8):
            for k in range(8):             for j in range(6):
        """

    def rfactor(self, stage: str | Tensor, loop: str, *, into: str | None = None) -> Self:
        """Adds `<stage>_rf`, with one partial result for each iteration of a reduce loop, as its innermost axis.

        For a scatter it is the outermost axis, so that each iteration has a private copy of the result.

        for ko in range(8):            ->    for ko in range(8):
            for ki in range(4):                  for ki in range(4):
                S[()] += A[ko * 4 + ki]              S_rf[ki] += A[ko * 4 + ki]
                                             for ki in range(4):
                                                 S[()] += S_rf[ki]
        """

    def shuffle(self, stage: str | Tensor) -> Self:
        """The threads that share a reduction along threadIdx.x combine their results by shuffles.

        A shuffle hands a value from one thread of a warp to another, with no shared memory and no barrier. Only the
        target "cuda" uses it. The other targets go on combining in shared memory.
        """

    def skew(self, stage: str | Tensor, loop: str, by: str, factor: int = 1) -> Self:
        """The loop keeps its name, and now runs over `loop + factor * by`. The order of the work is not yet changed.

        for t in range(4):       ->    for t in range(4):
            for i in range(8):             for i in range(11):
                U[t, i] = ...                  if t <= i < t + 8:
                                                   U[t, i - t] = ...

        A read at the distance (1, -1) is then at (1, 0), so the loops can be tiled. And where both loops carry
        a dependence, moving the skewed one outside leaves the inner one free of any. Its iterations then lie on a
        diagonal, which is called a wavefront.
        """

    def split(
        self,
        stage: str | Tensor,
        loop: str,
        factor: int | None = None,
        *,
        parts: int | None = None,
        into: tuple[str, str] | None = None,
    ) -> Self:
        """Cuts a loop in two. `factor` is the inner extent, or `parts` the outer. A guard covers any remainder.

        for i in range(64):      ->    for i_outer in range(4):
            B[i] = ...                     for i_inner in range(16):
                                               B[i_outer * 16 + i_inner] = ...
        """

    def store_at(self, stage: str | Tensor, consumer: str | Tensor, loop: str | None = None) -> Self:
        """Keeps an attached stage's buffer at a loop further out, or with no `loop`, outside all the consumer's.

        Where the boxes of successive iterations overlap, only the new part is computed, into a folded buffer.

        for y in range(8):              ->    P = empty((3,))
            P = empty((3,))                   for y in range(8):
            for i in range(3):                    for i in range(3):
                P[i] = ...                            if i >= min(y, 1) * 2:
                                                          P[(y + i) % 3] = ...
        """

    def tensorize(self, stage: str | Tensor, loop: str, intrinsic: str | Intrinsic) -> Self:
        """Runs `loop` and the loops inside it as one instruction, whose formula they must match.

        An intrinsic is such an instruction, with its formula and its C. The dot products of small integers on x86 and
        Arm are built in, and `ls.intrinsic` adds others. On a processor that lacks the instruction, the loops run as
        written.
        """

    def tile(self, stage: str | Tensor, /, **factors: int) -> Self:
        """Splits each named loop, and puts all the outer parts outside all the inner ones.

        for i in range(64):      ->    for i_outer in range(2):
            for j in range(64):            for j_outer in range(4):
                                               for i_inner in range(32):
                                                   for j_inner in range(16):
        """

    def unroll(self, stage: str | Tensor, loop: str) -> Self:
        """Writes a loop's body out once for each iteration."""

    def vectorize(self, stage: str | Tensor, loop: str) -> Self:
        """Runs a loop's iterations in the lanes of vector instructions. A long loop becomes a loop over vectors."""

    def warp_tile(self, stage: str | Tensor, rows: int = 4) -> Self:
        """Renumbers a block's threads, so that each warp of 32 takes `rows` rows of them and 32 / `rows` columns.

        The rows are the loop that is bound to threadIdx.y, and the columns the one that is bound to threadIdx.x. In
        a product, a warp reads one value from shared memory for each of its rows and each of its columns. A patch of
        4 × 8 threads reads 12 where a strip of 2 × 16 reads 18.

        threadIdx.y for i in range(16):          ->    threadIdx.y for warp in range(8):
            threadIdx.x for j in range(16):                threadIdx.x for lane in range(32):
        """

    def winograd(self, stage: str | Tensor, tile: int = 4) -> Self:
        """Computes a 3×3 convolution in tiles of 2×2 or 4×4 results, with 2.25 or 4 times fewer multiplications.

        It adds stages that copy the image (`_image`), transform its tiles (`_half_in`, `_in`) and the filters
        (`_half_filters`, `_filters`), multiply the two (`_products`), and transform back (`_half_out`, `_out`).
        Constant filters are transformed once, when the kernel is built. The stride and the dilation must be 1, with no
        groups.

        This changes how results are rounded. In float32, the stated error is 2e-5 of a typical result with `tile=2`,
        and 3e-4 with `tile=4`. The check allows that much. A NaN or an infinity spoils its whole tile.
        """

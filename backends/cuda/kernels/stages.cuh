/* A ring of rows in shared memory, so that a team's next rows travel while it works on one.
 * A thread reads only what it fetched itself, and needs no barrier for that. */
#ifndef CUDA_STAGES_CUH
#define CUDA_STAGES_CUH

#include <type_traits>

#include "gate.cuh"
#include "team.cuh"

DEVICE uint32_t thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }

/* One thread's part of one row of one operand. The packs of a warp's threads alternate, which
 * keeps them in different banks. Runs of 1 cannot be fetched, and are widened on their way in. */
template <class L> class Staged {
  public:
    DEVICE Staged(char *warp_start, const view &source)
        : start(warp_start), dtype(L::run == 1 ? RMS_F32 : L::dtype_of(source)) {}

    /* The operand that lies after this one. */
    DEVICE Staged then(const view &next) const {
        return {start + WARP * L::count * size_of(dtype), next};
    }

    DEVICE void fill(Cursor source, Columns<L> columns) const {
        with_row_format<L>(source.dtype, [&](auto format) {
            using F = decltype(format);
            if constexpr (L::run == 1) {
                widen_runs<F>(source.address, columns);
            } else {
#pragma unroll
                for (int run = 0; run < L::runs; run++)
                    fetch(pack<F>(run), source.address + run * L::step * F::size, columns.has(run));
            }
        });
    }

    /* Link k of the thread's chains. */
    DEVICE void read(int k, float (&values)[8]) const {
        with_row_format<L>(dtype, [&](auto format) {
            using F = decltype(format);
#pragma unroll
            for (int first = 0; first < 8; first += pack_length) {
                const Pack<F> packed = *pack<F>((8 * k + first) / pack_length);
                Bits<F, pack_length> bits;
                memcpy(bits.words, &packed, sizeof packed);
#pragma unroll
                for (int e = 0; e < pack_length; e++) values[first + e] = bits[e];
            }
        });
    }

  private:
    static constexpr int pack_length = L::run == 1 ? 4 : L::run;
    template <class F> using Pack = std::conditional_t<F::size * pack_length == 8, uint2, uint4>;

    char *start;
    rms_dtype dtype;

    template <class F> DEVICE Pack<F> *pack(int index) const {
        return reinterpret_cast<Pack<F> *>(start) + thread_in_block() % WARP +
               ptrdiff_t{index} * WARP;
    }

    template <class F> DEVICE void widen_runs(const char *address, Columns<L> columns) const {
        float x[L::count];
        read_as<F>(address, columns, [&](int i, float value) { x[i] = value; });
#pragma unroll
        for (int i = 0; i < L::count; i += 4) {
            const auto word = [&](int e) { return __float_as_uint(x[i + e]); };
            *pack<Format<RMS_F32>>(i / 4) = uint4{word(0), word(1), word(2), word(3)};
        }
    }
};

/* The inputs of one row. A dy or a gate that the kernel lacks takes no room. */
template <class L, rms_direction Direction> struct StagedRow {
    Staged<L> x, dy, gate, addend;

    /* NOLINTNEXTLINE(readability-non-const-parameter): x writes there */
    DEVICE StagedRow(const norm_job &job, char *start)
        : x(start, job.x), dy(x.then(job.dy)),
          gate((Direction == RMS_FORWARD ? x : dy).then(job.gate)),
          addend((L::gated                   ? gate
                  : Direction == RMS_FORWARD ? x
                                             : dy)
                     .then(job.addend)) {}

    /* Calls take(staged, view) for each input that the call has. */
    template <class Take> DEVICE void each(const norm_job &job, Take take) const {
        take(x, job.x);
        if (Direction == RMS_BACKWARD) take(dy, job.dy);
        if (L::gated) take(gate, job.gate);
        if (job.addend.data) take(addend, job.addend);
    }

    /* Activates N elements of the gate, if there is one, from link `first` on. */
    template <int N>
    DEVICE void activate_gate(const norm_job &job, Activated (&into)[N], int first = 0) const {
        if constexpr (L::gated) {
#pragma unroll
            for (int k = 0; k < N / 8; k++) {
                float z[8];
                gate.read(first + k, z);
#pragma unroll
                for (int e = 0; e < 8; e++) into[8 * k + e] = activate(job, z[e]);
            }
        }
    }
};

/* A team's walk down its rows. Each row is one group of fetches. */
template <class L, rms_direction Direction> class Ring {
  public:
    const Columns<L> columns;
    uint32_t row;

    DEVICE Ring(const norm_job &norm, Place<L> place)
        : columns(place.columns(norm.grid)),
          row((place.batch * blockDim.y + threadIdx.y) * norm.grid.team_rows), job(norm) {
        const uint32_t rest = row < job.rows ? job.rows - row : 0;
        left = static_cast<int>(rest < job.grid.team_rows ? rest : job.grid.team_rows);
        await_earlier_kernels();
#pragma unroll 1
        for (int each = 0; each < job.stages; each++) fill(each, each);
    }

    /* False also for a team past the last row, which still takes part in its warp's shuffles. */
    DEVICE bool has_row() const { return left > 0; }
    DEVICE bool at_last_row() const { return left == 1; }

    DEVICE StagedRow<L, Direction> await_row() const {
        if (job.prefetch && left > 1) prefetch_inputs(row + 1);
        await_all_but<MAX_STAGES - 1>(job.stages - 1);
        return stage(slot);
    }

    DEVICE void advance() {
        fill(slot, job.stages);
        row++;
        left--;
        slot = slot + 1 < job.stages ? slot + 1 : 0;
    }

  private:
    const norm_job &job;
    int left, slot = 0;

    DEVICE StagedRow<L, Direction> stage(int index) const {
        const uint32_t before =
            (thread_in_block() / WARP * job.stages + index) * job.stage_bytes * WARP;
        return {job, shared_memory() + job.table_bytes + before};
    }

    DEVICE void fill(int into, int ahead) const {
        if (ahead < left) {
            const Row source(job, row + ahead, columns.first);
            stage(into).each(job, [&](Staged<L> staged, const view &input) {
                staged.fill(source.in<L>(input), columns);
            });
        }
        end_fetch_group();
    }

    DEVICE void prefetch_inputs(uint32_t index) const {
        const Row source(job, index, columns.first);
        stage(0).each(
            job, [&](Staged<L>, const view &input) { prefetch_row(source.in<L>(input), columns); });
    }

    /* The instruction takes a constant. */
    template <int Most, int Least = 0> DEVICE static void await_all_but(int groups) {
        constexpr int middle = (Least + Most) / 2;
        if constexpr (Least == Most) {
            await_fetches<Most>();
        } else if (groups <= middle) {
            await_all_but<middle, Least>(groups);
        } else {
            await_all_but<Most, middle + 1>(groups);
        }
    }
};

#endif

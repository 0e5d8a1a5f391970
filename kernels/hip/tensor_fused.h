/* An element's gather, basis, pointwise work and transposed basis in one kernel, for sizes known at compile time. */
#ifndef KERNELS_HIP_TENSOR_FUSED_H
#define KERNELS_HIP_TENSOR_FUSED_H

#include "kernels/hip/wave.h"
#include "kernels/tensor_arithmetic.h"

/* A kernel parameter, so that each entry is an operand from constant memory and costs no load. */
template <int P, int Q>
struct LineMatrices {
    double interpolation[Q][P], gradient[Q][P];
};

template <int P, int Q>
DEVICE void to_points(const double (&matrix)[Q][P], const double (&in)[P], double (&out)[Q])
{
    UNROLLED_FOR (int q = 0; q < Q; q++) {
        out[q] = matrix[q][0] * in[0];
        UNROLLED_FOR (int p = 1; p < P; p++)
            out[q] += matrix[q][p] * in[p];
    }
}

template <int P, int Q>
DEVICE void add_to_nodes(const double (&matrix)[Q][P], const double (&in)[Q], double (&out)[P])
{
    UNROLLED_FOR (int q = 0; q < Q; q++)
        UNROLLED_FOR (int p = 0; p < P; p++)
            out[p] += matrix[q][p] * in[q];
}

/* Numbers in shared memory, STRIDE apart, that one thread has to itself between two barriers. */
template <int P, int Q, int STRIDE>
struct Line {
    double *first;

    template <int N>
    __device__ __forceinline__ void read(double (&values)[N]) const
    {
        UNROLLED_FOR (int n = 0; n < N; n++)
            values[n] = first[n * STRIDE];
    }
    template <int N>
    __device__ __forceinline__ void write(const double (&values)[N]) const
    {
        UNROLLED_FOR (int n = 0; n < N; n++)
            first[n * STRIDE] = values[n];
    }
    __device__ __forceinline__ void write_at_points(const double (&matrix)[Q][P], const double (&at_nodes)[P]) const
    {
        double at_points[Q];
        to_points(matrix, at_nodes, at_points);
        write(at_points);
    }
    __device__ __forceinline__ void read_at_points(const double (&matrix)[Q][P], double (&at_points)[Q]) const
    {
        double at_nodes[P];
        read(at_nodes);
        to_points(matrix, at_nodes, at_points);
    }
    __device__ __forceinline__ void add_at_nodes(const double (&matrix)[Q][P], double (&at_nodes)[P]) const
    {
        double at_points[Q];
        read(at_points);
        add_to_nodes(matrix, at_points, at_nodes);
    }
};

/* Field a of an element becomes the derivative along direction a. Along x it always holds P nodes; along the other
 * directions, nodes become points in place. */
template <int D_, int P_, int Q_>
struct FusedShape {
    static constexpr int D = D_, P = P_, Q = Q_;
    static_assert(Q >= P && (D == 2 || D == 3));
    static constexpr int NODE_LINES = D == 3 ? P * P : P, POINT_LINES = D == 3 ? Q * Q : Q;
    static constexpr int NODES = NODE_LINES * P, POINTS = POINT_LINES * Q, ENTRIES = D * (D + 1) / 2;
    /* Two wavefronts of 32 if one element fills them, and otherwise up to four. */
    static constexpr int ELEMENTS = POINT_LINES >= 64 ? 1 : 128 / POINT_LINES;
    static constexpr int ROW = P | 1; /* odd, so that lines along x start in different banks */
    static constexpr int FIELD = ELEMENTS * POINT_LINES * ROW;
    static constexpr int BLOCK = (ELEMENTS * POINT_LINES + 31) / 32 * 32;
    /* Six lines of P numbers and the loads in flight fit in these, and more would only cost resident threads. */
    static constexpr int REGISTERS = P <= 5 ? 96 : (P <= 7 ? 128 : (P <= 8 ? 168 : 255));
    using Matrices = LineMatrices<P, Q>;
    using AlongX = Line<P, Q, 1>;
    using AlongY = Line<P, Q, ROW>;
    using AlongLast = Line<P, Q, D == 3 ? Q * ROW : ROW>;
};

template <class S>
DEVICE void gather_line(const typename S::Matrices &m, const OperatorBatch &batch, const int32_t *nodes, double *line)
{
    double u[S::P];
    UNROLLED_FOR (int k = 0; k < S::P; k++)
        u[k] = node_value(&batch, load_once(nodes + k * S::NODE_LINES));
    typename S::AlongLast{line}.write_at_points(m.interpolation, u);
    if (batch.factors.diffusion)
        typename S::AlongLast{line + (S::D - 1) * S::FIELD}.write_at_points(m.gradient, u);
}

template <class S>
DEVICE void middle_to_points(const typename S::Matrices &m, bool diffusion, double *line)
{
    const typename S::AlongY x{line}, y{line + S::FIELD}, z{line + 2 * S::FIELD};
    double u[S::P];
    x.read(u);
    x.write_at_points(m.interpolation, u);
    if (!diffusion)
        return;
    y.write_at_points(m.gradient, u);
    z.read(u);
    z.write_at_points(m.interpolation, u);
}

/* Lines of factors share cache sectors, so these are cached loads, not load_once. */
template <class S>
DEVICE void load_factors(const double *at, double (&factor)[S::ENTRIES])
{
    UNROLLED_FOR (int entry = 0; entry < S::ENTRIES; entry++)
        factor[entry] = __ldg(at + entry * S::POINTS);
}

template <class S>
DEVICE void diffuse_point(const double (&b)[S::P], const double (&g)[S::P], const double (&factor)[S::ENTRIES],
                          const double (&u)[S::D][S::P], double (&v)[S::D][S::P])
{
    double derivative[S::D], flux[S::D];
    UNROLLED_FOR (int p = 0; p < S::P; p++)
        UNROLLED_FOR (int a = 0; a < S::D; a++)
            derivative[a] = p ? derivative[a] + (a ? b : g)[p] * u[a][p] : (a ? b : g)[p] * u[a][p];
    UNROLLED_FOR (int a = 0; a < S::D; a++) {
        flux[a] = factor[symmetric_entry(a, 0)] * derivative[0];
        UNROLLED_FOR (int c = 1; c < S::D; c++)
            flux[a] += factor[symmetric_entry(a, c)] * derivative[c];
    }
    UNROLLED_FOR (int p = 0; p < S::P; p++)
        UNROLLED_FOR (int a = 0; a < S::D; a++)
            v[a][p] += (a ? b : g)[p] * flux[a];
}

/* Point by point, so that the uses of a matrix's row lie together, and it takes no registers. */
template <class S>
DEVICE void diffuse_line(const typename S::Matrices &m, const double *factors, double *line, double (&out)[S::P])
{
    double u[S::D][S::P], v[S::D][S::P] = {}, factor[S::ENTRIES];
    load_factors<S>(factors, factor);
    UNROLLED_FOR (int a = 0; a < S::D; a++)
        typename S::AlongX{line + a * S::FIELD}.read(u[a]);
    UNROLLED_FOR (int q = 0; q < S::Q; q++) {
        double next[S::ENTRIES];
        load_factors<S>(factors + min(q + 1, S::Q - 1) * S::POINT_LINES, next);
        diffuse_point<S>(m.interpolation[q], m.gradient[q], factor, u, v);
        UNROLLED_FOR (int entry = 0; entry < S::ENTRIES; entry++)
            factor[entry] = next[entry];
    }
    UNROLLED_FOR (int a = 1; a < S::D; a++)
        typename S::AlongX{line + a * S::FIELD}.write(v[a]);
    UNROLLED_FOR (int p = 0; p < S::P; p++)
        out[p] = v[0][p];
}

template <class S>
DEVICE void mass_line(const typename S::Matrices &m, const double *factors, double *line, double (&v)[S::P])
{
    double u[S::Q];
    typename S::AlongX{line}.read_at_points(m.interpolation, u);
    UNROLLED_FOR (int q = 0; q < S::Q; q++)
        u[q] *= __ldg(factors + q * S::POINT_LINES);
    add_to_nodes(m.interpolation, u, v);
}

template <class S>
DEVICE void middle_to_nodes(const typename S::Matrices &m, bool diffusion, double *line)
{
    const typename S::AlongY x{line}, y{line + S::FIELD}, z{line + 2 * S::FIELD};
    double v[S::P] = {}, w[S::P] = {};
    x.add_at_nodes(m.interpolation, v);
    if (diffusion) {
        y.add_at_nodes(m.gradient, v);
        z.add_at_nodes(m.interpolation, w);
        z.write(w);
    }
    x.write(v);
}

template <class S>
DEVICE void store_line(const typename S::Matrices &m, bool diffusion, double *line, double *out)
{
    double v[S::P] = {};
    typename S::AlongLast{line}.add_at_nodes(m.interpolation, v);
    if (diffusion)
        typename S::AlongLast{line + (S::D - 1) * S::FIELD}.add_at_nodes(m.gradient, v);
    UNROLLED_FOR (int k = 0; k < S::P; k++)
        out[k * S::NODE_LINES] = v[k];
}

/* The second argument of __launch_bounds__. On AMD it counts wavefronts per SIMD, and is left to the compiler. */
constexpr int resident_for([[maybe_unused]] int threads, [[maybe_unused]] int registers)
{
#ifdef __HIPCC__
    return 1;
#else
    return 65536 / registers / threads;
#endif
}

/* Layout: a thread block takes S::ELEMENTS elements through one direction at a time, from the last to x and back. A
 *         thread holds one line along that direction in its registers.
 * Bytes:  for each element, 8 Q^d for each factor and 12 P^d for indices and results; x comes mostly from the cache.
 * Sync:   a barrier at each change of direction. Any wavefront width works. */
template <class S>
__global__ void __launch_bounds__(S::BLOCK, resident_for(S::BLOCK, S::REGISTERS))
    fused_operator(const typename S::Matrices m, const OperatorBatch batch)
{
    __shared__ double fields[S::D * S::FIELD];
    const int64_t first = (int64_t)blockIdx.x * S::ELEMENTS;
    const int elements = batch.count - first < S::ELEMENTS ? (int)(batch.count - first) : S::ELEMENTS, t = threadIdx.x;
    const Factors factors = batch.factors;
    const bool diffusion = factors.diffusion != nullptr;

    const int element = t / S::NODE_LINES, node = t % S::NODE_LINES;
    const int64_t first_node = (first + element) * S::NODES + node;
    double *outer = fields + (element * S::POINT_LINES + node / S::P) * S::ROW + node % S::P;
    double *middle = fields + t / S::P * S::Q * S::ROW + t % S::P;
    if (element < elements)
        gather_line<S>(m, batch, batch.nodes + first_node, outer);
    __syncthreads();
    if constexpr (S::D == 3) {
        if (t < elements * S::P * S::Q)
            middle_to_points<S>(m, diffusion, middle);
        __syncthreads();
    }
    if (t < elements * S::POINT_LINES) {
        const int64_t first_point = (first + t / S::POINT_LINES) * S::POINTS;
        double v[S::P] = {}, *line = fields + t * S::ROW;
        if (diffusion)
            diffuse_line<S>(m, factors.diffusion + first_point * S::ENTRIES + t % S::POINT_LINES, line, v);
        if (factors.mass)
            mass_line<S>(m, factors.mass + first_point + t % S::POINT_LINES, line, v);
        typename S::AlongX{line}.write(v);
    }
    __syncthreads();
    if constexpr (S::D == 3) {
        if (t < elements * S::P * S::Q)
            middle_to_nodes<S>(m, diffusion, middle);
        __syncthreads();
    }
    if (element < elements)
        store_line<S>(m, diffusion, outer, batch.out + first_node);
}

template <class S>
void launch_fused(Gpu *gpu, const TensorBasis &on_host, const OperatorBatch &batch)
{
    typename S::Matrices m;
    memcpy(m.interpolation, on_host.interpolation, sizeof m.interpolation);
    memcpy(m.gradient, on_host.gradient, sizeof m.gradient);
    launch(gpu, fused_operator<S>, divide_up(batch.count, S::ELEMENTS), S::BLOCK, m, batch);
}

#endif

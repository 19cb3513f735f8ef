// Neighbouring elements. Aligned like this, they move in one instruction of up to 16 bytes.
template <typename T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };

// `left` counts the elements that exist from `p` on: an array's last pack may be incomplete.
template <int N, typename T>
__device__ __forceinline__ Pack<T, N> gather(const T* p, long long stride, long long left = N) {
    Pack<T, N> pack;
    #pragma unroll
    for (int e = 0; e < N; e++) pack.at[e] = e < left ? p[e * stride] : T();
    return pack;
}

template <int N, typename T>
__device__ __forceinline__ Pack<T, N> load(const T* p, long long left = N) {
    if (left < N) return gather<N>(p, 1, left);
    return *reinterpret_cast<const Pack<T, N>*>(p);
}

template <int N, typename T>
__device__ __forceinline__ void store(T* p, Pack<T, N> pack, long long left = N) {
    if (left >= N) {
        *reinterpret_cast<Pack<T, N>*>(p) = pack;
        return;
    }
    #pragma unroll
    for (int e = 0; e < N; e++) if (e < left) p[e] = pack.at[e];
}

// As in NumPy, and unlike fmax and fmin, NaN wins.
template <typename T> __device__ __forceinline__ T maximum(T x, T y) { return x > y || x != x ? x : y; }
template <typename T> __device__ __forceinline__ T minimum(T x, T y) { return x < y || x != x ? x : y; }

// Where C's integer division is undefined, divide by 1 and tell the host, which then runs unfused.
template <typename T> __device__ __forceinline__ T divisor(T y, bool undefined, int* doubt) {
    if (undefined) *doubt = 1;
    return undefined ? T(1) : y;
}

// Gives each of a team's threads the team's total. Its TEAM threads are SPACING apart.
// Every thread of the block has to call it.
template <int TEAM, int SPACING, int BLOCK, typename T, typename Combine>
__device__ __forceinline__ T team_reduce(T total, Combine combine) {
    constexpr int SPAN = TEAM * SPACING;
    #pragma unroll
    for (int bit = SPACING; bit < SPAN && bit < 32; bit *= 2)  // within a warp, through registers
        total = combine(total, T(__shfl_xor_sync(0xffffffff, +total, bit)));
    if constexpr (SPAN > 32) {  // between warps, through shared memory
        __shared__ T totals[BLOCK / 32][SPACING];
        const unsigned first = threadIdx.x / SPAN * (SPAN / 32), place = threadIdx.x % SPACING;
        if (threadIdx.x % 32 < SPACING) totals[threadIdx.x / 32][place] = total;
        __syncthreads();
        total = totals[first][place];
        #pragma unroll
        for (int warp = 1; warp < SPAN / 32; warp++) total = combine(total, totals[first + warp][place]);
        __syncthreads();  // before a later call writes there
    }
    return total;
}

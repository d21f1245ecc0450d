/*
 * metrics.cu: a kernel for each thing that the catalog measures; check_metrics.py runs it.
 *   metrics SECONDS    repeats all kernels for that long, or runs each once for 0
 *   metrics SECONDS K  the same with only the kernel K
 *   metrics gemm       multiplies FP16 matrices with cuBLAS, which uses the tensor cores in full
 * It prints what the code itself fixes of each launch, and at the end the GPU time of a round.
 */
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <mma.h>

#define CHECK(call)                                                                     \
	do {                                                                            \
		cudaError_t status = (call);                                            \
		if (status != cudaSuccess) {                                            \
			fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status)); \
			exit(1);                                                        \
		}                                                                       \
	} while (0)
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

constexpr int THREADS = 256, BLOCKS_PER_SM = 4;
constexpr size_t LARGE = size_t(1) << 30, SMALL = size_t(4) << 20, HOST = size_t(256) << 20;
constexpr int LARGE_ROUNDS = 16, SMALL_ROUNDS = 4096, ATOMIC_ROUNDS = 256, TEXTURE_ROUNDS = 1024;
constexpr int MEMORY_STEPS = 32768, LOCAL_STEPS = 8192, MATH_STEPS = 32768, TENSOR_STEPS = 16384;
constexpr int CHAINS = 8, LOCAL_FLOATS = 64, SHARED_FLOATS = 2 * THREADS;
constexpr long long PAUSE_NS = 2500000;

__device__ float result;

__device__ size_t thread_index()
{
	return size_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

/* Keeps a computation alive without a store. */
__device__ void keep(float value)
{
	if (value == -12345)
		result = value;
}

#define FOR_EACH(i, count, rounds)                     \
	for (int round = 0; round < (rounds); round++) \
		for (size_t i = thread_index(); i < (count); i += size_t(gridDim.x) * THREADS)

/* Leaves samples between kernels in which nothing happens. */
extern "C" __global__ void between()
{
	long long start, now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
	do {
		__nanosleep(10000);
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	} while (now - start < PAUSE_NS);
}

__device__ void read_all(const float4 *data, size_t bytes, int rounds)
{
	float sum = 0;

	FOR_EACH(i, bytes / sizeof(float4), rounds)
	{
		float4 v = __ldcg(data + i);

		sum += v.x + v.y + v.z + v.w;
	}
	keep(sum);
}

__device__ void write_all(float4 *data, size_t bytes, int rounds)
{
	FOR_EACH(i, bytes / sizeof(float4), rounds)
	__stcg(data + i, make_float4(round, i, 2, 3));
}

KERNEL k_read(const float4 *data)
{
	read_all(data, LARGE, LARGE_ROUNDS);
}

KERNEL k_write(float4 *data)
{
	write_all(data, LARGE, LARGE_ROUNDS);
}

/* Three loads for each store, so that neither is all of the traffic. */
KERNEL k_triad(float4 *data)
{
	constexpr size_t part = LARGE / sizeof(float4) / 4;

	FOR_EACH(i, part, LARGE_ROUNDS)
	{
		float4 a = __ldcg(data + i), b = __ldcg(data + part + i);
		float4 c = __ldcg(data + 2 * part + i);

		__stcg(data + 3 * part + i, make_float4(a.x + b.x + c.x, a.y + b.y + c.y,
							a.z + b.z + c.z, a.w + b.w + c.w));
	}
}

KERNEL k_l2(const float4 *data)
{
	read_all(data, SMALL, SMALL_ROUNDS);
}

/* Every other load stays in L1, and each touches 8 sectors. */
KERNEL k_l1(const float *data, int zero)
{
	size_t count = LARGE / sizeof(float), stride = size_t(gridDim.x) * THREADS * 2;
	float sum = 0;

	for (int step = 0; step < MEMORY_STEPS / 4; step++)
		sum += __ldca(data + threadIdx.x * 2 + step * zero) +
		       __ldca(data + (thread_index() * 2 + step * stride) % count);
	keep(sum);
}

KERNEL k_local(const float *data, int stride, int zero)
{
	float own[LOCAL_FLOATS], sum = 0;

	for (int i = 0; i < LOCAL_FLOATS; i++)
		own[i] = i;
	for (int step = 0; step < LOCAL_STEPS; step++) {
		own[step * stride % LOCAL_FLOATS] = sum;
		sum += own[(step * stride + 7) % LOCAL_FLOATS] +
		       __ldca(data + threadIdx.x + step * zero);
	}
	keep(sum);
}

/* Each load has a two-way bank conflict, and no store has one. */
KERNEL k_shared()
{
	__shared__ volatile float cells[SHARED_FLOATS];
	float sum = 0;

	for (int step = 0; step < MEMORY_STEPS * 4; step++) {
		cells[threadIdx.x] = sum;
		sum += cells[threadIdx.x * 2];
	}
	keep(sum);
}

KERNEL k_atomic(int *data)
{
	constexpr size_t half = SMALL / sizeof(int) / 2;
	int sum = 0;

	FOR_EACH(i, half, ATOMIC_ROUNDS * 4)
	{
		sum += atomicAdd(data + i, i);
		atomicXor(data + half + i, i);
	}
	keep(sum);
}

KERNEL k_texture(cudaTextureObject_t texture)
{
	float sum = 0;

	FOR_EACH(i, SMALL / sizeof(float), TEXTURE_ROUNDS * 4)
	sum += tex1Dfetch<float>(texture, (i + round * 32) % (SMALL / sizeof(float)));
	keep(sum);
}

template <typename T> __device__ T chains(T a, T b, int steps)
{
	T x[CHAINS];

	for (int i = 0; i < CHAINS; i++)
		x[i] = i ? x[i - 1] + a : b;
#pragma unroll 16
	for (int step = 0; step < steps; step++)
#pragma unroll
		for (int i = 0; i < CHAINS; i++)
			x[i] = x[i] * a + b;
	for (int i = 1; i < CHAINS; i++)
		x[0] += x[i];
	return x[0];
}

KERNEL k_fp32(float a)
{
	keep(chains<float>(a, threadIdx.x, MATH_STEPS * 4));
}

KERNEL k_fp64(double a)
{
	keep(chains<double>(a, threadIdx.x, MATH_STEPS));
}

KERNEL k_fp16(float a)
{
	half2 x = chains<half2>(__float2half2_rn(a), __floats2half2_rn(threadIdx.x, a),
				MATH_STEPS * 4);

	keep(__low2float(x) + __high2float(x));
}

/* A quarter of each warp works, on half of the SMs, and for many samples. */
KERNEL k_sparse(float a)
{
	if (threadIdx.x % 4 == 0)
		keep(chains<float>(a, threadIdx.x, MATH_STEPS * 64));
}

KERNEL k_tensor(float value)
{
	using namespace nvcuda::wmma;
	fragment<matrix_a, 16, 16, 16, half, row_major> a;
	fragment<matrix_b, 16, 16, 16, half, col_major> b;
	fragment<accumulator, 16, 16, 16, float> c[4];
	float sum = 0;

	fill_fragment(a, __float2half(value));
	fill_fragment(b, __float2half(value));
	for (int i = 0; i < 4; i++)
		fill_fragment(c[i], i);
	for (int step = 0; step < TENSOR_STEPS; step++)
		for (int i = 0; i < 4; i++)
			mma_sync(c[i], a, b, c[i]);
	for (int i = 0; i < 4; i++)
		for (int j = 0; j < c[i].num_elements; j++)
			sum += c[i].x[j];
	keep(sum);
}

KERNEL k_pcie_in(const float4 *host)
{
	read_all(host, HOST, 1);
}

KERNEL k_pcie_out(float4 *host)
{
	write_all(host, HOST, 1);
}

static cudaTextureObject_t make_texture(void *data)
{
	cudaResourceDesc resource = {};
	cudaTextureDesc description = {};
	cudaTextureObject_t texture;

	resource.resType = cudaResourceTypeLinear;
	resource.res.linear = { data, cudaCreateChannelDesc<float>(), SMALL };
	CHECK(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
	return texture;
}

static void print_known(double threads)
{
	double large = double(LARGE) * LARGE_ROUNDS, warps = threads / 32;

	printf("{\"k_read\": %.0f, \"k_write\": %.0f, \"k_triad\": %.0f, \"k_shared\": %.0f, ",
	       large, large, large / 4, warps * MEMORY_STEPS * 4);
	printf("\"k_fp32\": %.0f, \"k_fp64\": %.0f, \"k_fp16\": %.0f, \"k_tensor\": %.0f}\n",
	       threads * MATH_STEPS * 4 * CHAINS * 2, threads * MATH_STEPS * CHAINS * 2,
	       threads * MATH_STEPS * 4 * CHAINS * 4, warps * TENSOR_STEPS * 4 * 2 * 16 * 16 * 16);
	fflush(stdout);
}

static int run_gemm(half *a)
{
	constexpr int n = 8192;
	half *b = a + n * n, *c = b + n * n;
	float one = 1, zero = 0;
	cublasHandle_t handle;

	if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS)
		return 1;
	printf("{\"gemm\": %.0f}\n", 2.0 * n * n * n);
	fflush(stdout);
	for (int i = 0; i < 100; i++)
		cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &one, a, CUDA_R_16F, n, b,
			     CUDA_R_16F, n, &zero, c, CUDA_R_16F, n, CUBLAS_COMPUTE_32F,
			     CUBLAS_GEMM_DEFAULT);
	CHECK(cudaDeviceSynchronize());
	return 0;
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? atof(argv[1]) : 0;
	cudaEvent_t first, last;
	float4 *data, *host;
	int sms, rounds = 0, pauses = 0;
	float total_ms;

	CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
	CHECK(cudaMalloc(&data, LARGE));
	CHECK(cudaMemset(data, 0, LARGE));
	if (argc > 1 && strcmp(argv[1], "gemm") == 0)
		return run_gemm((half *)data);
	CHECK(cudaMallocHost(&host, HOST));
	CHECK(cudaEventCreate(&first));
	CHECK(cudaEventCreate(&last));
	cudaTextureObject_t texture = make_texture(data);
	int blocks = sms * BLOCKS_PER_SM;
	auto start = std::chrono::steady_clock::now();

#define RUN(kernel, grid, ...)                         \
	if (argc < 3 || strcmp(argv[2], #kernel) == 0) \
	kernel<<<grid, THREADS>>>(__VA_ARGS__), between<<<1, 1>>>(), pauses++
	print_known(double(blocks) * THREADS);
	do {
		/* The first round loads the kernels, so it is timed only if it is the only one. */
		if (rounds <= 1) {
			CHECK(cudaEventRecord(first));
			pauses = 0;
		}
		RUN(k_read, blocks, data);
		RUN(k_write, blocks, data);
		RUN(k_triad, blocks, data);
		RUN(k_l2, blocks, data);
		RUN(k_l1, blocks, (float *)data, 0);
		RUN(k_local, blocks, (float *)data, 1, 0);
		RUN(k_shared, blocks);
		RUN(k_atomic, blocks, (int *)data);
		RUN(k_texture, blocks, texture);
		RUN(k_fp32, blocks, 0.5f);
		RUN(k_fp64, blocks, 0.5);
		RUN(k_fp16, blocks, 0.5f);
		RUN(k_sparse, sms / 2, 0.5f);
		RUN(k_tensor, blocks, 0.001f);
		RUN(k_pcie_in, blocks, host);
		RUN(k_pcie_out, blocks, host);
		CHECK(cudaEventRecord(last));
		CHECK(cudaDeviceSynchronize());
		rounds++;
	} while (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() <
		 seconds);
	CHECK(cudaEventElapsedTime(&total_ms, first, last));
	printf("{\"round_ms\": %f}\n",
	       (total_ms - pauses * (PAUSE_NS / 1e6)) / (rounds > 1 ? rounds - 1 : 1));
	return 0;
}

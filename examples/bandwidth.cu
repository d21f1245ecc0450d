/* Three kernels with known traffic: one streams, one stays in L2, one copies. */
#include <cstdio>
#include <cstdlib>

constexpr size_t LARGE_BYTES = size_t(1) << 30;
constexpr size_t SMALL_BYTES = size_t(8) << 20;
constexpr int ROUNDS = 1000, BLOCKS = 2048, THREADS = 256;

__device__ void read_all(const float4 *from, size_t count, float *never)
{
	float sum = 0;

	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += BLOCKS * THREADS) {
		float4 v = __ldcg(from + i);

		sum += v.x + v.y + v.z + v.w;
	}
	if (sum != 0)
		*never = sum;
}

__global__ void read_1_gib(const float4 *from, float *never)
{
	read_all(from, LARGE_BYTES / sizeof(float4), never);
}

__global__ void reread_8_mib(const float4 *from, float *never)
{
	for (int pass = 0; pass < 64; pass++)
		read_all(from, SMALL_BYTES / sizeof(float4), never);
}

__global__ void copy_512_mib(const float4 *from, float4 *to)
{
	size_t count = LARGE_BYTES / 2 / sizeof(float4);

	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += BLOCKS * THREADS)
		to[i] = from[i];
}

static void check(cudaError_t status)
{
	if (status == cudaSuccess)
		return;
	fprintf(stderr, "bandwidth: %s\n", cudaGetErrorString(status));
	exit(1);
}

int main()
{
	float4 *large, *other;

	check(cudaMalloc(&large, LARGE_BYTES));
	check(cudaMalloc(&other, LARGE_BYTES));
	check(cudaMemset(large, 0, LARGE_BYTES));
	check(cudaMemset(other, 0, LARGE_BYTES));
	for (int round = 0; round < ROUNDS; round++) {
		read_1_gib<<<BLOCKS, THREADS>>>(large, &other->x);
		reread_8_mib<<<BLOCKS, THREADS>>>(large, &other->x);
		copy_512_mib<<<BLOCKS, THREADS>>>(other + LARGE_BYTES / 2 / sizeof(float4), other);
	}
	check(cudaDeviceSynchronize());
	printf("ran %d rounds\n", ROUNDS);
}

/*
 * solver SECONDS: conjugate gradients on the five-point Laplacian, a strip of rows for each MPI
 * rank. Rank 0 prints a JSON line for each batch of iterations. It fails if the residual that it
 * carried along is not the true one.
 */
#define OMPI_SKIP_MPICXX
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <mpi.h>

#define CHECK(call) check(call, #call)

constexpr int SIDE = 4096, CELLS = SIDE * SIDE, BLOCKS = 2048, THREADS = 256;
constexpr int BATCH = 10;	   /* iterations */
constexpr int RESTART_AFTER = 200; /* batches, long before it converges */
constexpr double TOLERANCE = 1e-6;

/* Vectors have a row of halo before and after their cells. `host` is pinned, and holds two rows. */
struct solver {
	int rank, ranks;
	double *x, *r, *p, *q, *sum, *host;
	double rr;
};

static void check(cudaError_t status, const char *call)
{
	if (status == cudaSuccess)
		return;
	fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
	MPI_Abort(MPI_COMM_WORLD, 70);
}

static double now()
{
	using namespace std::chrono;
	return duration<double>(system_clock::now().time_since_epoch()).count();
}

#define EACH_CELL(i) \
	for (int i = blockIdx.x * THREADS + threadIdx.x; i < CELLS; i += BLOCKS * THREADS)

__device__ void add_to(double *sum, double value)
{
	for (int lanes = warpSize / 2; lanes; lanes /= 2)
		value += __shfl_down_sync(~0u, value, lanes);
	if (threadIdx.x % warpSize == 0)
		atomicAdd(sum, value);
}

__device__ double laplacian(const double *v, int i)
{
	double left = i % SIDE ? v[i - 1] : 0, right = (i + 1) % SIDE ? v[i + 1] : 0;

	return 4 * v[i] - left - right - v[i - SIDE] - v[i + SIDE];
}

/* The right-hand side is 1 everywhere. */
extern "C" __global__ void begin(double *x, double *r, double *p)
{
	EACH_CELL(i)
	{
		x[i] = 0;
		r[i] = p[i] = 1;
	}
}

extern "C" __global__ void multiply(const double *p, double *q, double *sum)
{
	double pq = 0;

	EACH_CELL(i)
	{
		q[i] = laplacian(p, i);
		pq += p[i] * q[i];
	}
	add_to(sum, pq);
}

extern "C" __global__ void advance(double alpha, const double *p, const double *q, double *x,
				   double *r, double *sum)
{
	double rr = 0;

	EACH_CELL(i)
	{
		x[i] += alpha * p[i];
		r[i] -= alpha * q[i];
		rr += r[i] * r[i];
	}
	add_to(sum, rr);
}

extern "C" __global__ void turn(double beta, const double *r, double *p)
{
	EACH_CELL(i)
	p[i] = r[i] + beta * p[i];
}

extern "C" __global__ void true_residual(const double *x, double *sum)
{
	double rr = 0;

	EACH_CELL(i)
	rr += (1 - laplacian(x, i)) * (1 - laplacian(x, i));
	add_to(sum, rr);
}

static double *new_vector()
{
	size_t bytes = (CELLS + 2 * SIDE) * sizeof(double);
	double *vector;

	CHECK(cudaMalloc(&vector, bytes));
	CHECK(cudaMemset(vector, 0, bytes));
	return vector + SIDE;
}

/* Adds up what the last kernel summed on every rank, and clears it for the next. */
static double take_sum(solver &s)
{
	CHECK(cudaMemcpy(s.host, s.sum, sizeof(double), cudaMemcpyDeviceToHost));
	CHECK(cudaMemsetAsync(s.sum, 0, sizeof(double)));
	MPI_Allreduce(MPI_IN_PLACE, s.host, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	return s.host[0];
}

/* Through the host, so that any MPI will do. */
static void swap_rows(solver &s, int peer, const double *edge, double *halo)
{
	if (peer < 0 || peer >= s.ranks)
		return;
	CHECK(cudaMemcpy(s.host, edge, SIDE * sizeof(double), cudaMemcpyDeviceToHost));
	MPI_Sendrecv(s.host, SIDE, MPI_DOUBLE, peer, 0, s.host + SIDE, SIDE, MPI_DOUBLE, peer, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	CHECK(cudaMemcpy(halo, s.host + SIDE, SIDE * sizeof(double), cudaMemcpyHostToDevice));
}

static void exchange_halos(solver &s, double *v)
{
	for (int phase = 0; phase < 2; phase++) {
		if (s.rank % 2 == phase)
			swap_rows(s, s.rank + 1, v + CELLS - SIDE, v + CELLS);
		else
			swap_rows(s, s.rank - 1, v, v - SIDE);
	}
}

static void restart(solver &s)
{
	begin<<<BLOCKS, THREADS>>>(s.x, s.r, s.p);
	s.rr = double(CELLS) * s.ranks;
}

static void iterate(solver &s)
{
	double before = s.rr;

	exchange_halos(s, s.p);
	multiply<<<BLOCKS, THREADS>>>(s.p, s.q, s.sum);
	double alpha = before / take_sum(s);
	advance<<<BLOCKS, THREADS>>>(alpha, s.p, s.q, s.x, s.r, s.sum);
	s.rr = take_sum(s);
	turn<<<BLOCKS, THREADS>>>(s.rr / before, s.r, s.p);
}

static bool residual_is_true(solver &s)
{
	exchange_halos(s, s.x);
	true_residual<<<BLOCKS, THREADS>>>(s.x, s.sum);
	return fabs(take_sum(s) / s.rr - 1) < TOLERANCE;
}

/* The first batch is one iteration, which loads the kernels. */
static void run(solver &s, double seconds)
{
	double end = INFINITY;

	for (int batch = 0, more = 1; more; batch++) {
		int iterations = batch ? BATCH : 1;
		double began = now();

		if (batch % RESTART_AFTER == 0)
			restart(s);
		for (int i = 0; i < iterations; i++)
			iterate(s);
		CHECK(cudaDeviceSynchronize());
		if (s.rank == 0)
			printf("{\"at\": %.4f, \"us\": %.3f, \"steps\": %d}\n", began,
			       (now() - began) * 1e6 / iterations, iterations);
		if (batch == 0)
			end = now() + seconds;
		more = now() < end;
		MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
	}
}

int main(int argc, char **argv)
{
	solver s;
	int gpus;

	if (argc != 2 || atof(argv[1]) <= 0) {
		fputs("usage: solver SECONDS\n", stderr);
		return 2;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &s.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &s.ranks);
	CHECK(cudaGetDeviceCount(&gpus));
	CHECK(cudaSetDevice(s.rank % gpus));
	for (double **vector : { &s.x, &s.r, &s.p, &s.q })
		*vector = new_vector();
	CHECK(cudaMalloc(&s.sum, sizeof(double)));
	CHECK(cudaMemset(s.sum, 0, sizeof(double)));
	CHECK(cudaMallocHost(&s.host, 2 * SIDE * sizeof(double)));
	run(s, atof(argv[1]));
	bool right = residual_is_true(s);
	if (!right)
		fputs("solver: the residual is wrong\n", stderr);
	MPI_Finalize();
	return right ? 0 : 1;
}

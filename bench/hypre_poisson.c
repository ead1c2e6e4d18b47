/* hypre_poisson SIDE RIGHT_SIDE SOLUTION CONDUCTIVITY: div(k grad(u)) = f on a cube of unit cells, with 0 on
 * its walls, by hypre's conjugate gradients under PFMG. Each rank takes a slab. The files hold raw doubles,
 * [z][y][x]. Prints the iterations, and the seconds of the set-up and the solve. */
#include <HYPRE_struct_ls.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kEntries = 4 }; /* the centre and the three lower neighbours, since the matrix is symmetric */

static double harmonic_mean(double a, double b) { return 2 * a * b / (a + b); }

/* Of minus the operator. A ghost is minus the cell beside it. `k` is at the slab's first cell, in the whole
 * cube. */
static HYPRE_StructMatrix make_matrix(HYPRE_StructGrid grid, int side, int* low, int* high, size_t cells,
                                      const double* k) {
  int offsets[kEntries][3] = {{0, 0, 0}, {-1, 0, 0}, {0, -1, 0}, {0, 0, -1}};
  HYPRE_StructStencil stencil = NULL;
  HYPRE_StructStencilCreate(3, kEntries, &stencil);
  for (int entry = 0; entry < kEntries; ++entry)
    HYPRE_StructStencilSetElement(stencil, entry, offsets[entry]);
  HYPRE_StructMatrix matrix = NULL;
  HYPRE_StructMatrixCreate(MPI_COMM_WORLD, grid, stencil, &matrix);
  HYPRE_StructMatrixSetSymmetric(matrix, 1);
  HYPRE_StructMatrixInitialize(matrix);
  double* values = calloc(cells * kEntries, sizeof(double));
  for (size_t cell = 0; cell < cells; ++cell) {
    const int index[3] = {(int)(cell % side), (int)(cell / side % side), low[2] + (int)(cell / side / side)};
    const double* own = k + cell;
    long stride = 1;
    for (int axis = 0; axis < 3; ++axis, stride *= side) {
      const double below = index[axis] == 0 ? 2 * *own : harmonic_mean(*own, own[-stride]);
      const double above = index[axis] == side - 1 ? 2 * *own : harmonic_mean(*own, own[stride]);
      values[cell * kEntries] += below + above;
      values[cell * kEntries + 1 + axis] = index[axis] == 0 ? 0 : -below;
    }
  }
  int entries[kEntries] = {0, 1, 2, 3};
  HYPRE_StructMatrixSetBoxValues(matrix, low, high, kEntries, entries, values);
  HYPRE_StructMatrixAssemble(matrix);
  free(values);
  return matrix;
}

static HYPRE_StructVector make_vector(HYPRE_StructGrid grid, int* low, int* high, double* values) {
  HYPRE_StructVector vector = NULL;
  HYPRE_StructVectorCreate(MPI_COMM_WORLD, grid, &vector);
  HYPRE_StructVectorInitialize(vector);
  HYPRE_StructVectorSetBoxValues(vector, low, high, values);
  HYPRE_StructVectorAssemble(vector);
  return vector;
}

/* One Jacobi sweep each way, on coarse grids of seven points: the fastest of PFMG's settings here. */
static int solve(HYPRE_StructMatrix matrix, HYPRE_StructVector right_side, HYPRE_StructVector solution) {
  HYPRE_StructSolver cycle = NULL;
  HYPRE_StructPFMGCreate(MPI_COMM_WORLD, &cycle);
  HYPRE_StructPFMGSetMaxIter(cycle, 1);
  HYPRE_StructPFMGSetTol(cycle, 0);
  HYPRE_StructPFMGSetZeroGuess(cycle);
  HYPRE_StructPFMGSetRAPType(cycle, 1);
  HYPRE_StructPFMGSetRelaxType(cycle, 1);
  HYPRE_StructPFMGSetSkipRelax(cycle, 1);
  HYPRE_StructSolver solver = NULL;
  HYPRE_StructPCGCreate(MPI_COMM_WORLD, &solver);
  HYPRE_StructPCGSetTol(solver, 1e-8);
  HYPRE_StructPCGSetTwoNorm(solver, 1);
  HYPRE_StructPCGSetPrecond(solver, HYPRE_StructPFMGSolve, HYPRE_StructPFMGSetup, cycle);
  HYPRE_StructPCGSetup(solver, matrix, right_side, solution);
  HYPRE_StructPCGSolve(solver, matrix, right_side, solution);
  int iterations = 0;
  HYPRE_StructPCGGetNumIterations(solver, &iterations);
  return iterations;
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  MPI_Init(&argc, &argv);
  HYPRE_Init();
  int rank = 0;
  int ranks = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int side = (int)strtol(argv[1], NULL, 10);
  int low[3] = {0, 0, side * rank / ranks};
  int high[3] = {side - 1, side - 1, side * (rank + 1) / ranks - 1};
  const size_t cells = (size_t)side * side * (high[2] - low[2] + 1);
  const MPI_Offset start = (MPI_Offset)sizeof(double) * side * side * low[2];
  HYPRE_StructGrid grid = NULL;
  HYPRE_StructGridCreate(MPI_COMM_WORLD, 3, &grid);
  HYPRE_StructGridSetExtents(grid, low, high);
  HYPRE_StructGridAssemble(grid);

  double* values = calloc(cells, sizeof(double));
  HYPRE_StructVector solution = make_vector(grid, low, high, values);
  MPI_File file = MPI_FILE_NULL;
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(MPI_COMM_WORLD, argv[2], MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_read_at(file, start, values, (int)cells, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  for (size_t cell = 0; cell < cells; ++cell) values[cell] = -values[cell];
  HYPRE_StructVector right_side = make_vector(grid, low, high, values);
  double* k = calloc((size_t)side * side * side, sizeof(double));
  MPI_File_open(MPI_COMM_WORLD, argv[4], MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_read_at(file, 0, k, side * side * side, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  HYPRE_StructMatrix matrix = make_matrix(grid, side, low, high, cells, k + (size_t)side * side * low[2]);
  free(k);

  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  const int iterations = solve(matrix, right_side, solution);
  if (rank == 0) printf("%d %g\n", iterations, MPI_Wtime() - began);

  HYPRE_StructVectorGetBoxValues(solution, low, high, values);
  MPI_File_open(MPI_COMM_WORLD, argv[3], MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
  MPI_File_write_at(file, start, values, (int)cells, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  free(values);
  MPI_Finalize();
  return 0;
}

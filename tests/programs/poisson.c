// Solves a Poisson problem with PETSc, for a load that differs from run to run.
#include <petscksp.h>
#include <unistd.h>

static void report(int total) {
  printf("total %d\n", total);  // @report
}

int main(int argc, char** argv) {
  const PetscInt points = 40;
  PetscInt first, end;
  PetscScalar sum;
  Mat matrix;
  Vec load, solution;
  KSP solver;
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, points, points, 3, NULL, 2, NULL, &matrix));
  PetscCall(MatGetOwnershipRange(matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    const PetscInt columns[] = {row - 1, row, row + 1 < points ? row + 1 : -1};
    const PetscScalar values[] = {-1, 2, -1};
    PetscCall(MatSetValues(matrix, 1, &row, 3, columns, values, INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatCreateVecs(matrix, &solution, &load));
  for (PetscInt row = first; row < end; ++row) PetscCall(VecSetValue(load, row, getpid() % 10000 + 1, INSERT_VALUES));
  PetscCall(VecAssemblyBegin(load));
  PetscCall(VecAssemblyEnd(load));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
  PetscCall(KSPSetOperators(solver, matrix, matrix));
  PetscCall(KSPSetFromOptions(solver));
  PetscCall(KSPSolve(solver, load, solution));
  PetscCall(VecSum(solution, &sum));
  report((int)sum);

  PetscCall(KSPDestroy(&solver));
  PetscCall(VecDestroy(&solution));
  PetscCall(VecDestroy(&load));
  PetscCall(MatDestroy(&matrix));
  return PetscFinalize();
}

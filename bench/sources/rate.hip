__device__ void rateNUMBER(double *cell) {
  double rate = exp(NUMBER.5 / cell[0]) * cell[1 + NUMBER % 61];
  cell[1 + NUMBER % 59] -= rate;
  cell[1 + NUMBER % 53] += rate;
}

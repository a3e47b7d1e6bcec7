// Sparse pooling as hls4ml defines it, in plain ap_fixed: every slot scans every slot.
#include <vector>

#include "ap_fixed.h"

template <class Data, class Result, class Accum, bool Max, int N, int C, int H, int W, int Ph, int Pw>
struct SlotScan {
    typedef ap_uint<12> Hash;

    static Result mean(const Accum &total) {
        static const ap_ufixed<10, 0> down = 1.0 / Ph, along = 1.0 / Pw;
        if (Ph == 1 && Pw == 1) return total;
        if (Ph == 1) return total * along;
        if (Pw == 1) return total * down;
        return total * down * along;
    }

    static void event(Data *x, Result *y, Hash *places, Hash *cells) {
        int row[N], column[N];
        for (int i = 0; i < N; i++) {
            cells[2 * i] = row[i] = (places[2 * i].to_int() - 1) / Ph + 1;
            cells[2 * i + 1] = column[i] = (places[2 * i + 1].to_int() - 1) / Pw + 1;
        }
        for (int i = 0; i < N; i++) {
            bool emits = row[i] <= H / Ph && column[i] <= W / Pw;
            for (int j = 0; j < i; j++) emits &= row[j] != row[i] || column[j] != column[i];
            for (int c = 0; c < C; c++) {
                Accum total = 0;
                Data most = 0;
                for (int j = 0; j < N; j++) {
                    if (row[j] != row[i] || column[j] != column[i]) continue;
                    if (!Max) total += x[j * C + c];
                    else if (x[j * C + c] > most) most = x[j * C + c];
                }
                y[i * C + c] = !emits ? Result(0) : Max ? Result(most) : mean(total);
            }
        }
    }
};

// Converts `events` of them from doubles and back. Given none, it pools the last ones again as they
// are, which leaves the conversions out of a timing.
template <class Data, class Result, class Hash, int N, int C>
void simulate(void (*event)(Data *, Result *, Hash *, Hash *), long events, double *features,
              double *coords, double *pooled, double *cells) {
    static std::vector<Data> x;
    static std::vector<Result> y;
    static std::vector<Hash> from, to;
    if (events) {
        x.assign(features, features + events * N * C);
        from.assign(coords, coords + events * N * 2);
        y.resize(x.size());
        to.resize(from.size());
    }
    for (size_t i = 0; i < x.size() / (N * C); i++)
        event(&x[i * N * C], &y[i * N * C], &from[i * N * 2], &to[i * N * 2]);
    for (long i = 0; i < events * N * C; i++) pooled[i] = y[i].to_double();
    for (long i = 0; i < events * N * 2; i++) cells[i] = to[i].to_double();
}

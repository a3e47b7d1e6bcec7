// Runs ${name}_top on ${events} events, and compares it with poolsmith's model, bit for bit.
// Each line of the vectors is one array: an event's inputs, and then its outputs.
//
//   g++ -std=c++14 -I path/to/ap_types ${name}.cpp ${name}_tb.cpp -o ${name}_tb
//   ./${name}_tb [${name}_vectors.dat]
#include "${name}.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>

static std::ifstream vectors;
static long mismatches = 0;

static void stop(const char *reason) {
    std::printf("FAILED: %s\n", reason);
    std::exit(1);
}

static double next_number() {
    double number;
    if (!(vectors >> number)) stop("the vectors are missing or cut short");
    return number;
}

static void expect(double given, long event) {
    const double wanted = next_number();
    if (given != wanted && ++mismatches <= 10)
        std::printf("event %ld: %.17g, where the model has %.17g\n", event, given, wanted);
}

static void run(long event) {
${event}
}

int main(int argc, char **argv) {
    vectors.open(argc > 1 ? argv[1] : "${name}_vectors.dat");
    for (long event = 0; event < ${events}; event++) run(event);
    if (mismatches) stop("some outputs differ");
    std::printf("PASSED: ${events} events\n");
    return 0;
}

// Reads the maps and calibration of argv[1] faces from stdin; writes their points and confidence.
#include <cstdio>
#include <cstdlib>

#include "cuda_on_cpu.h"
#include "kernel.cu"

int main(int, char** argv) {
    const unsigned faces = std::atoi(argv[1]);
    std::vector<float> maps(faces * MAPS * CELLS), calibration(faces * POINTS * 2);
    std::vector<float> points(faces * POINTS * 2), confidence(faces * POINTS);
    for (auto* input : {&maps, &calibration})
        if (std::fread(input->data(), sizeof(float), input->size(), stdin) != input->size()) return 2;
    launch({POINTS, faces}, THREADS, [&] { boundary_search(maps.data(), calibration.data(), points.data(), confidence.data()); });
    for (auto* output : {&points, &confidence}) std::fwrite(output->data(), sizeof(float), output->size(), stdout);
}

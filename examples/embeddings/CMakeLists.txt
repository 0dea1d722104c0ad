# A program that runs MiniLM, a model that turns each token of a text into a vector. First export the model here:
#
#     loopscope export minilm.onnx --out minilm
#     cmake -B build && cmake --build build
#     build/embed 101 7592 2088 102
cmake_minimum_required(VERSION 3.18)
project(embed C)

add_subdirectory(minilm)
add_executable(embed embed.c)
target_link_libraries(embed PRIVATE loopscope::minilm)

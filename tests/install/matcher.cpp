// Uses the matcher's headers, and links nothing.
#include <fusile/graph/dim.hpp>
#include <fusile/pattern/vocabulary.hpp>

int main() { return (fusile::Dim::symbol("n") * 0).value() == 0 ? 0 : 1; }

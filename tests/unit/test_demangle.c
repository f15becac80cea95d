#include "unit.h"

#include "symbols/demangle.h"

static void check(const char *symbol, enum demangle_style style, const char *expected)
{
    AUTO_FREE char *name = demangle(symbol, style);
    assert_string_equal(name ? name : symbol, expected);
}

TEST(each_style)
{
    const char *symbol = "_ZNSt6vectorIiSaIiEE9push_backERKi";
    check(symbol, DEMANGLE_SHORT, "std::vector::push_back");
    check(symbol, DEMANGLE_TEMPLATES, "std::vector<int, std::allocator<int> >::push_back");
    check(symbol, DEMANGLE_FULL, "std::vector<int, std::allocator<int> >::push_back(int const&)");
    check(symbol, DEMANGLE_NONE, symbol);
}

TEST(brackets_that_belong_to_the_name_stay)
{
    check("_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", DEMANGLE_SHORT,
          "std::operator<<");
    check("_ZN3FooIiEptEv", DEMANGLE_SHORT, "Foo::operator->");
    check("_ZN12_GLOBAL__N_14workEi", DEMANGLE_SHORT, "(anonymous namespace)::work");
    check("_ZZ3fooiENKUliE_clEi", DEMANGLE_SHORT, "foo()::{lambda(int)#1}::operator()");
    check("_Znwm@plt", DEMANGLE_SHORT, "operator new@plt");
}

TEST(rust)
{
    check("_ZN4core3fmt5write17h0123456789abcdefE", DEMANGLE_SHORT, "core::fmt::write");
    check("_RNvCs1234_4work4main", DEMANGLE_SHORT, "work::main");
}

TEST(other_languages_are_left_alone)
{
    static const char *const names[] = {"main.(*List[...]).Push", "java.lang.Object.<init>",
                                        "<T as core::Drop>::drop", "(::MyS)(n::Int)", "_Zbroken"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check(names[i], DEMANGLE_SHORT, names[i]);
    check("ns::f<int>(char)", DEMANGLE_SHORT, "ns::f");
}

RUN_TESTS(cmocka_unit_test(each_style), cmocka_unit_test(brackets_that_belong_to_the_name_stay),
          cmocka_unit_test(rust), cmocka_unit_test(other_languages_are_left_alone))

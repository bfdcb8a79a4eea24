// Work for g++: the standard library's templates, instantiated and optimised.
#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <typename Table> static std::string ranking(const std::string &text)
{
    Table counts;
    std::istringstream words(text);
    for (std::string word; words >> word;)
        counts[word]++;
    std::vector<std::pair<std::string, typename Table::mapped_type>> rows(counts.begin(), counts.end());
    std::stable_sort(rows.begin(), rows.end(), [](auto &one, auto &other) { return one.second > other.second; });
    std::ostringstream result;
    for (auto &[word, count] : rows)
        result << word << ' ' << count << '\n';
    return result.str();
}

bool rankings_agree(const std::string &text)
{
    return ranking<std::map<std::string, int>>(text) == ranking<std::unordered_map<std::string, long>>(text);
}

package controller

import "slices"

func filter(ids []int32, keep func(int32) bool) []int32 {
	drop := func(id int32) bool { return !keep(id) }
	if !slices.ContainsFunc(ids, drop) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), drop)
}

func without(ids []int32, unwanted ...int32) []int32 {
	return filter(ids, func(id int32) bool { return !slices.Contains(unwanted, id) })
}

// within returns the members of ids that are also in set, in the order of ids.
func within(ids, set []int32) []int32 {
	return filter(ids, func(id int32) bool { return slices.Contains(set, id) })
}

func with(ids []int32, more ...int32) []int32 {
	return append(slices.Clip(ids), without(more, ids...)...)
}

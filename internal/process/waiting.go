package process

import "context"

type waitKey struct{}

// OnWait returns a context whose requests to a Pool call begin if they must wait for a place,
// and its result once that wait is over.
func OnWait(ctx context.Context, begin func() (end func())) context.Context {
	return context.WithValue(ctx, waitKey{}, begin)
}

// await returns the place that r is granted, or nil.
func (p *Pool) await(ctx context.Context, r *request) *slot {
	if begin, ok := ctx.Value(waitKey{}).(func() func()); ok && len(r.granted) == 0 {
		defer begin()()
	}
	select {
	case s := <-r.granted:
		return s
	case <-ctx.Done():
		return p.withdraw(r)
	}
}

// The redirection as an asynchronous hook, for a Node without `registerHooks`.
import { originalOf, redirect } from './redirect.cjs';

export async function resolve(specifier, context, next) {
  return originalOf(specifier, context) ?? redirect(await next(specifier, context), context);
}
